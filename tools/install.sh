#!/bin/sh
# Puts a build in PREFIX, or takes it out. tools/install.mk gives the rest of the environment.
#
# usage: tools/install.sh check|install|uninstall
set -eu

# A relative path starts at $2. Not every shell expands the ~ in PREFIX=~/.local.
absolute() {
    case $1 in
    /*) realpath -ms -- "$1" ;;
    \~ | \~/*) realpath -ms -- "$HOME${1#\~}" ;;
    \~*) echo "Your shell did not expand $1. Give the folder's full path." >&2 && exit 2 ;;
    *) realpath -ms -- "$2/$1" ;;
    esac
}

# The names in lower case are GNU's.
prefix=$(absolute "${PREFIX:-${prefix:-/usr/local}}" .)
libdir=$(absolute "${LIBDIR:-${libdir:-lib}}" "$prefix")
root=${DESTDIR:+$(absolute "$DESTDIR" .)}
pocket=$prefix/share/ltx2/pocket

must_be_writable() {
    folder=$1
    until [ -e "$folder" ]; do folder=$(dirname "$folder"); done
    if [ ! -d "$folder" ]; then
        echo "Cannot install in $1: $folder is a file. Choose another PREFIX." >&2
        exit 2
    elif [ ! -w "$folder" ]; then
        echo "Cannot write in $folder. Choose a folder of yours, as in PREFIX=~/.local, or run make, then sudo make install." >&2
        exit 2
    fi
}

# The libraries and the program again, with the pocket model's new path.
# shellcheck disable=SC2086 # lists of words
relink() {
    pocket/folder.sh "$pocket" >"$work/pocket-folder.c"
    $CC -c -o "$work/pocket-folder.o" "$work/pocket-folder.c"
    cp "$BUILD/libltx2.a" "$work"
    $AR rs "$work/libltx2.a" "$work/pocket-folder.o"
    $CC $LDFLAGS -shared -Wl,-soname,"$SONAME" -o "$work/$SONAME" "$BUILD/libltx2.o" "$work/pocket-folder.o" $LIBS
    $CC $LDFLAGS -o "$work/ltx2" $COMMAND_LINE "$work/libltx2.a" $LIBS
}

for_pkg_config() {
    printf %s "$1" | sed "s/[\\\\ \"'#]/\\\\&/g"
}

# -lltx2 finds the shared library, so a program must remember its folder, unless the loader looks there anyway. What the
# static library needs is in Libs too, so that the same flags link either.
describe() {
    case $libdir in
    /usr/lib | /usr/lib64 | /usr/lib/*-linux-*) rpath= ;;
    *) rpath="-Wl,-rpath,\${libdir}" ;;
    esac
    cat >"$work/ltx2.pc" <<END
prefix=$(for_pkg_config "$prefix")
libdir=$(for_pkg_config "$libdir")
includedir=\${prefix}/include

Name: ltx2
Description: The LTX-2 text-to-video-with-sound pipeline
Version: $VERSION
Cflags: -I\${includedir}
Libs: -L\${libdir} $rpath -lltx2 $LIBS
END
    cat >"$work/ltx2-port.pc" <<END
prefix=$(for_pkg_config "$prefix")

Name: ltx2-port
Description: The headers for writing a device for ltx2
Version: $VERSION
Cflags: -I\${prefix}/include -I\${prefix}/include/ltx2
END
}

# Files wait beside their places until all have been written, so that a full disk leaves the earlier installation whole.
stage() {
    mode=$1 place=$root$2
    shift 2
    mkdir -p "$place"
    for file in "$@"; do
        printf '%s\n' "$place/${file##*/}" >>"$work/staged"
        install -m "$mode" "$file" "$place/${file##*/}.new"
    done
}

clean_up() {
    while IFS= read -r file; do rm -f "$file.new"; done <"$work/staged"
    rm -rf "$work"
}

install_all() {
    umask 022
    work=$(mktemp -d)
    : >"$work/staged"
    trap clean_up EXIT
    trap 'exit 1' HUP INT TERM
    relink
    describe
    stage 755 "$prefix/bin" "$work/ltx2"
    stage 644 "$libdir" "$work/libltx2.a"
    stage 755 "$libdir" "$work/$SONAME"
    stage 644 "$libdir/pkgconfig" "$work"/*.pc
    stage 644 "$prefix/include" src/ltx2.h
    for header in $PORT_HEADERS; do
        stage 644 "$prefix/include/ltx2/$(dirname "${header#src/}")" "$header"
    done
    stage 644 "$pocket" pocket/weights/*.safetensors
    stage 644 "$prefix/share/doc/ltx2" NOTICE.md examples/clip.c examples/frames.py
    stage 644 "$prefix/share/doc/ltx2/device" examples/device/Makefile examples/device/mine.c
    while IFS= read -r file; do mv -f "$file.new" "$file"; done <"$work/staged"
    ln -sf "$SONAME" "$root$libdir/libltx2.so"

    echo "Installed ltx2 $VERSION in $root$prefix"
    case $root:$PATH: in
    /* | *":$prefix/bin:"*) ;;
    *) echo "$prefix/bin is not on your PATH: add it, or call the program by its full name." ;;
    esac
}

remove() {
    if [ -e "$root$1" ]; then
        rm -f "$root$1"
        echo "Removed $root$1"
    else
        echo "There is no $root$1. Give the $2 that you installed with." >&2
    fi
}

# Users may keep their own models in share/ltx2, so that goes only if it is left empty.
uninstall_all() {
    remove "$prefix/bin/ltx2" PREFIX
    remove "$libdir/libltx2.a" "PREFIX and LIBDIR"
    rm -f "$root$libdir"/libltx2.so "$root$libdir"/libltx2.so.*
    rm -f "$root$prefix/include/ltx2.h" "$root$libdir/pkgconfig/ltx2.pc" "$root$libdir/pkgconfig/ltx2-port.pc"
    rm -rf "$root$prefix/include/ltx2" "$root$pocket" "$root$prefix/share/doc/ltx2"
    rmdir "$root$prefix/share/ltx2" 2>/dev/null || true
}

case ${1:-} in
check) for place in "$prefix/bin" "$libdir" "$prefix/include" "$pocket"; do must_be_writable "$root$place"; done ;;
install) install_all ;;
uninstall) uninstall_all ;;
*) echo "usage: $0 check|install|uninstall" >&2 && exit 2 ;;
esac
