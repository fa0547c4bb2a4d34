# shellcheck shell=sh
# What the exercises' checks share. A check is a function exercise_N, which runs under `set -eu` from the root of the
# checkout, and ends by calling right, wrong or cannot_tell. It is given:
#     ANSWER     what the student typed, in lower case, with single spaces
#     FOLDER     the lab's folder, build/labs/NN
#     SCRATCH    an empty folder, which is removed afterwards

conclude() {
    echo "$1" >"$SCRATCH/verdict"
    printf '%s\n' "$EXERCISE: $2"
    exit
}

right() { conclude right "right. $*"; }
wrong() { conclude wrong "not yet. $*"; }
cannot_tell() { conclude unknown "$*"; }

# need_answer WHAT
need_answer() {
    [ -n "$ANSWER" ] || cannot_tell "give $1 after the exercise's number."
}

# need_file PATH HINT
need_file() {
    [ -s "$1" ] || wrong "There is no $1. $2"
}

# rebuild_copy [TARGET...]
rebuild_copy() {
    need_file "$FOLDER/copy/GNUmakefile" "The lab's commands make the copy."
    notebooks-md/copy "${FOLDER##*/}" "$@" >"$SCRATCH/log" 2>&1 || wrong "The copy does not build:
$(cat "$SCRATCH/log")"
}

# need_number WHAT: sets NUMBER. It takes 63,240 and 63 240, 0.5 and 0,5, and passes over a unit, as in 38% or 384 calls.
need_number() {
    need_answer "$1"
    NUMBER=$(printf '%s\n' "$ANSWER" | awk -v separator="[ ,_']" '{
        sub(/^(about |~|=) ?/, "")
        gsub("\342\210\222", "-") # a typeset minus
        sub(/\.$/, "")
        if ($0 ~ "^[-+]?[1-9][0-9]?[0-9]?(" separator "[0-9][0-9][0-9])+([^0-9,]|$)")
            gsub(separator, "")
        sub(/,/, ".")
        if (match($0, /^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?/) && substr($0, RLENGTH + 1) !~ /[0-9]/)
            printf "%.15g\n", substr($0, 1, RLENGTH)
    }')
    [ -n "$NUMBER" ] || cannot_tell "'$ANSWER' is not one number. Give $1."
}

# need_count WHAT: the same for a whole number, where 63.240 has a thousands separator too.
need_count() {
    ANSWER=$(printf '%s\n' "$ANSWER" | sed 's/\.\([0-9][0-9][0-9]\)/,\1/g')
    need_number "$1"
    case $NUMBER in *[!0-9]*) cannot_tell "$NUMBER is not a whole number from 0 up. Give $1." ;; esac
}

# holds CONDITION: for arithmetic with fractions, as in holds "$NUMBER > 0.5".
holds() {
    awk "BEGIN { exit !($1) }"
}

# near A B TOLERANCE
near() {
    holds "($1) - ($2) <= $3 && ($2) - ($1) <= $3"
}
