# shellcheck shell=sh
# Lab 5: the broken program, or the student's copy, is run beside the checkout's.

# tiny PROGRAM COMMAND FLAG...: the flags go last, so that a student's can change the job.
tiny() {
    program=$1 command=$2
    shift 2
    "$program" "$command" --model synthetic:tiny --prompt fox --width 64 --height 64 --num-frames 9 --quiet "$@" \
        --device cpu >"$SCRATCH/output" 2>"$SCRATCH/log"
}

# distance PROGRAM FLAG...: sets PSNR to that of its frames against the checkout's, or to "identical".
distance() {
    other=$1
    shift
    tiny build/ltx2 generate "$@" --dump "$SCRATCH/a"
    tiny "$other" generate "$@" --dump "$SCRATCH/b" || wrong "The job fails: $(cat "$SCRATCH/log")"
    PSNR=$(build/ltx2 compare "$SCRATCH/a" "$SCRATCH/b" | awk '$1 == "PSNR" { print $2 }')
}

# Ends the check unless the student's flags get the broken program through the gate. Sets PSNR.
fool_the_gate() {
    need_answer "a flag and its value"
    need_file "$FOLDER/reordered" "The lab keeps the broken program there, after its edit."
    case " $ANSWER" in
    *" --with"* | *" --chapter"* | *" --device"*) wrong "Leave the chapters and the device as they are, and change the job." ;;
    esac
    set -f
    # shellcheck disable=SC2086
    set -- $ANSWER
    tiny "$FOLDER/reordered" ladder "$@" --chapters 4-5 --gate-only || wrong "It says: $(tail -n 1 "$SCRATCH/log")"
    distance "$FOLDER/reordered" "$@" --chapter 5
}

# Wrong: --seed 1; --without fused-decode; --precision f32
exercise_1() {
    fool_the_gate
    [ "$PSNR" = identical ] ||
        wrong "The gate holds, but the frames differ, at $PSNR dB. That answers 5.2. Which jobs never have two updates waiting?"
    right "That job never has two updates waiting, so their order cannot matter."
}

# Wrong: --decoder conv
exercise_2() {
    fool_the_gate
    [ "$PSNR" != identical ] || wrong "The gate holds because nothing differs. That answers 5.1. Could a difference be too small for it?"
    right "The frames differ, at $PSNR dB, but not in the 8 bits that are hashed."
}

source_is_edited() {
    for part in src kernels chapters; do
        diff -rq "$part" "$FOLDER/copy/$part" >/dev/null || return 0
    done
    return 1
}

# Tells a sum that never ran from one whose new order makes no difference in bf16.
explain_same_bytes() {
    distance "$edited" --chapter 8 --precision f32
    ! cmp -s "$SCRATCH/a" "$SCRATCH/b" ||
        wrong "The bytes are the checkout's, even in f32. Does this job, on cpu, run the code that you changed?"
    wrong "The bytes change with --precision f32, but rounding to bf16 swallows that. Find a sum whose parts are each stored."
}

exercise_3() {
    need_file "$FOLDER/copy/GNUmakefile" "The lab's first command makes the copy."
    source_is_edited || wrong "The source in $FOLDER/copy is still the checkout's. Reorder a sum there."
    notebooks-md/copy 05 >"$SCRATCH/log" 2>&1 || wrong "The copy does not build:
$(cat "$SCRATCH/log")"
    edited=$FOLDER/copy/build/ltx2
    distance "$edited" --chapter 8
    ! cmp -s "$SCRATCH/a" "$SCRATCH/b" || explain_same_bytes
    tiny "$edited" ladder --chapters 1-8 --gate-only || wrong "$(cat "$SCRATCH/log"). What does the gate compare a chapter with?"
    distance "$edited" --chapter 8 --precision f32
    [ "$PSNR" = identical ] || holds "$PSNR > 100" ||
        wrong "Even in f32 the frames are only $PSNR dB from the checkout's. That is more than rounding: is the algebra the same?"
    right "The bytes have changed, in f32 only by rounding, and the gate holds."
}
