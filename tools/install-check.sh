#!/bin/sh
# Installs the last commit as users would, from its archive and from a git URL, deletes the source, and uses what is
# left from another folder. This checkout's own build is installed too, since only it may have the cuda device, which
# takes too long to compile three times. All must make the same clip. It needs git, Python and FFmpeg.
set -eu

checkout=$(pwd -P)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
MAKE=${MAKE:-make}
unset DESTDIR LIBDIR libdir LD_LIBRARY_PATH

fail() {
    echo "check-install: $*" >&2
    exit 1
}

# A user's make knows nothing of the one that started this script.
install_and_delete() {
    (cd "$1" && env -u MAKEFLAGS -u MAKELEVEL -u BUILD "$MAKE" install PREFIX="$2" CUDA=0 FFMPEG=1) >"$work/log" 2>&1 ||
        { cat "$work/log" >&2 && fail "make install failed in $1"; }
    rm -rf "$1"
}

use() (
    prefix=$1
    cd "$(mktemp -d "$work/elsewhere.XXXXXX")"
    export PKG_CONFIG_PATH="$prefix/lib/pkgconfig" CUDA_VISIBLE_DEVICES=
    [ "$("$prefix/bin/ltx2" --version)" = "ltx2 $(pkg-config --modversion ltx2)" ] || fail "the versions differ"
    "$prefix/bin/ltx2" generate --prompt "a red ball bouncing" --output-path program.mp4 --device cpu --quiet

    # The shell must read pkg-config's words a second time, as it does in a Makefile, for a space in a path to survive.
    cp "$prefix/share/doc/ltx2/clip.c" .
    eval "cc -std=c11 -Wall -Werror clip.c $(pkg-config --cflags --libs ltx2) -o clip"
    ./clip "a red ball bouncing" library.mp4 >printed 2>warnings || fail "the example failed: $(cat warnings)"
    grep -q '^library.mp4: 25 frames of 128x128' printed || fail "the example printed: $(cat printed)"
    cmp program.mp4 library.mp4 || fail "the program and the library made different clips"
    eval "cc clip.c $(pkg-config --cflags --libs ltx2 | sed 's/-lltx2/-l:libltx2.a/') -o static" ||
        fail "the static library does not link"

    ! nm -D --defined-only "$prefix/lib/libltx2.so" | grep -v ' ltx2_' || fail "the shared library exports other names"
    python3 - "$prefix" "$(pkg-config --modversion ltx2)" <<'END' || fail "the shared library fails in Python"
import ctypes, sys
prefix, version = sys.argv[1:]
library = ctypes.CDLL(f"{prefix}/lib/libltx2.so")
library.ltx2_version.restype = ctypes.c_char_p
assert library.ltx2_version().decode() == version
assert ctypes.string_at(library.ltx2_pocket_folder).decode() == f"{prefix}/share/ltx2/pocket"
END
    python3 "$prefix/share/doc/ltx2/frames.py" "$prefix/lib/libltx2.so" "a red ball" | grep -q ': 25 frames' ||
        fail "the Python example gets no frames"

    [ -e "$work/first.mp4" ] || cp program.mp4 "$work/first.mp4"
    cmp program.mp4 "$work/first.mp4" || fail "two installations made different clips"
    echo "passed   $2"
)

"$MAKE" dist BUILD="$work/dist" >/dev/null
tar -xzf "$work"/dist/ltx2-*.tar.gz -C "$work"
install_and_delete "$work"/ltx2-* "$work/from the archive"
use "$work/from the archive" "from the archive, into a folder with spaces in its name"

git clone --quiet -c advice.detachedHead=false -c core.autocrlf=true "file://$checkout" "$work/clone"
install_and_delete "$work/clone" "$work/from-git"
use "$work/from-git" "from a git URL, cloned with core.autocrlf"
tools/port-check.sh "$work/from-git"

"$MAKE" install PREFIX="$work/packaged" DESTDIR="$work/staged" >/dev/null
[ ! -e "$work/packaged" ] || fail "make install wrote outside DESTDIR"
mv "$work/staged$work/packaged" "$work"
use "$work/packaged" "from this build, by way of DESTDIR"

mv "$work/packaged/share/ltx2/pocket" "$work/moved"
"$work/packaged/bin/ltx2" generate --prompt "a red ball" --device dry 2>&1 | grep -q 'no longer in .*/packaged/share' ||
    fail "the installed program does not take the pocket model from its PREFIX"
mv "$work/moved" "$work/packaged/share/ltx2/pocket"

"$MAKE" uninstall PREFIX="$work/packaged" >/dev/null
[ -z "$(find "$work/packaged" ! -type d)" ] || fail "make uninstall left $(find "$work/packaged" ! -type d)"
echo "passed   uninstall"
