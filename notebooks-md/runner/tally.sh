#!/bin/sh
# Adds up the results that run.sh left for some labs. Fails if any of them failed, or if a lab left none.
#
# usage: notebooks-md/runner/tally.sh TITLE NN...     (from the root of the checkout)
set -eu

title=$1
shift
for lab in "$@"; do
    grep . "build/labs/runs/$lab/results" || echo failed
done | awk -v title="$title" '
    { count[$1]++ }
    END {
        printf "%s: %d passed, %d failed, %d skipped\n", title, count["passed"], count["failed"], count["skipped"]
        exit count["failed"] > 0
    }'
