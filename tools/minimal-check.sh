#!/bin/sh
# Runs `make demo` and `make test` on a clone of the last commit, in a new Debian root that has only make, git and gcc.
# It needs root and Debian's mirror.
#
# usage: tools/minimal-check.sh [SUITE]     (bookworm by default)
set -eu

[ "$(id -u)" = 0 ] || { echo "Making a Debian root needs root. Run it with sudo." >&2 && exit 2; }
tools/packages.sh root

root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
trap 'exit 1' HUP INT TERM
chmod 755 "$root"
echo "Making a minimal Debian root..."
debootstrap --variant=minbase --include=make,git,gcc "${1:-bookworm}" "$root" >/dev/null
cp /etc/hosts "$root/etc"
git clone --quiet --bare "file://$(pwd -P)" "$root/srv/ltx2.git"

# The namespace takes its mounts with it when it ends. No variable of ours gets in.
unshare --mount chroot "$root" env -i HOME=/root PATH=/usr/sbin:/usr/bin sh -euc '
    mount -t proc proc /proc
    mount -t devpts devpts /dev/pts
    git clone --quiet /srv/ltx2.git ~/ltx2 && cd ~/ltx2
    make demo
    test -s build/demo.mp4
    make test' </dev/null
