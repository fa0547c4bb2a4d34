#!/bin/sh
# Tells cuda.mk which CUDA compiler to use, and which architectures to compile for.
#
# usage: choose-cuda.sh nvcc                 prints the compiler's path, or nothing
#        choose-cuda.sh archs NVCC WANTED    prints the architectures, or "none" and the reason why there are none
# WANTED is `all`, `native` for the cards in this machine, or a list such as '89 120'.
set -eu

OLDEST_CUDA=12 # Hopper's rungs need its tensor maps
OLDEST_ARCH=75
EVERY_ARCH='75 80 89 90 100 120'

release_of() {
    $1 --version 2>/dev/null | sed -n 's/.*release \([0-9]*\.[0-9]*\).*/\1/p'
}

is_new_enough() {
    [ -n "$1" ] && [ "${1%.*}" -ge $OLDEST_CUDA ]
}

# A distribution's old toolkit on the PATH often hides a newer one from NVIDIA.
choose_nvcc() {
    for nvcc in $(command -v nvcc) /usr/local/cuda/bin/nvcc; do
        is_new_enough "$(release_of "$nvcc")" && echo "$nvcc" && return
    done
    command -v nvcc || command -v /usr/local/cuda/bin/nvcc || true
}

# The reason goes into a shell command and a C string, so it may hold nothing that either would act on.
none() {
    echo "none $*" | tr -cd 'A-Za-z0-9 .,:/_+=!-'
    exit
}

knows() {
    echo "$known" | grep -qx "compute_$1"
}

cards() {
    nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | sed -n 's/^\([0-9]*\)\.\([0-9]\)$/\1\2/p' |
        awk "\$1 >= $OLDEST_ARCH"
}

# An `a` adds the instructions that only that architecture has. An `f` adds those of its family, and the code runs on
# the whole family. The families came with CUDA 12.9, as did sm_121.
with_suffix() {
    case $1 in
    90) echo 90a ;;
    100 | 103) knows 121 && echo 100f || echo "$1" ;;
    120 | 121) knows 121 && echo 120f || echo "$1a" ;;
    *) echo "$1" ;;
    esac
}

choose_archs() {
    nvcc=$1 wanted=$2
    [ -n "$nvcc" ] || none "make did not find nvcc"
    release=$(release_of "$nvcc")
    [ -n "$release" ] || none "$nvcc does not run"
    is_new_enough "$release" || none "$nvcc is from CUDA $release, and the kernels need $OLDEST_CUDA.0 or later"

    known=$($nvcc --list-gpu-arch)
    case $wanted in
    all) archs=$(for arch in $EVERY_ARCH; do ! knows "$arch" || echo "$arch"; done) ;;
    # For a card that is newer than the toolkit, the driver compiles sm_89's PTX.
    native) archs=$(for arch in $(cards); do knows "$arch" && echo "$arch" || echo 89; done) ;;
    *) archs=$wanted ;;
    esac
    [ -n "$archs" ] || none "make found no NVIDIA card of sm_$OLDEST_ARCH or later. Plain make builds for every card"

    # A toolkit may refuse a g++ that is newer than itself, or come without cuBLAS.
    complaint=$($nvcc -M -x cu -include cublasLt.h /dev/null 2>&1 >/dev/null) ||
        none "$nvcc cannot compile here: $(echo "$complaint" | sed -n 's/.*\(error\|fatal\) *: *//p' | head -n 1 | cut -c-120)"
    for arch in $archs; do with_suffix "$arch"; done | sort -u | sort -n | xargs
}

case ${1:-} in
nvcc) choose_nvcc ;;
archs) choose_archs "$2" "$3" ;;
*) echo "usage: $0 nvcc | archs NVCC WANTED" >&2 && exit 2 ;;
esac
