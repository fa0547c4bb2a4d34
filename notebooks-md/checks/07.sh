# shellcheck shell=sh
# Lab 7: the student's chapter is built, and jobs are run and counted with it and without.

build_chapter() {
    need_command jq
    need_file "$FOLDER/copy/chapters/14-hoist/hoist.c" "The lab's commands write it."
    notebooks-md/copy 07 >"$SCRATCH/log" 2>&1 || wrong "The copy does not build:
$(cat "$SCRATCH/log")"
}

# run_both FLAG...: the checkout's program is the yardstick, whatever has been done to the copy.
run_both() {
    set -- generate --prompt fox --width 64 --height 64 --num-frames 9 --quiet "$@"
    build/ltx2 "$@" --report "$SCRATCH/before"
    "$FOLDER/copy/build/ltx2" "$@" --with 14 --report "$SCRATCH/after" 2>"$SCRATCH/log" ||
        wrong "With chapter 14 the job fails: $(cat "$SCRATCH/log")"
}

saved() {
    jq -s ".[0].counters.$1 - .[1].counters.$1" "$SCRATCH/before" "$SCRATCH/after"
}

same_bytes() {
    jq -es '.[0].sha256 == .[1].sha256' "$SCRATCH/before" "$SCRATCH/after" >/dev/null
}

# LTX-2.5 has no caption projection, so whatever is saved there is the mask's.
exercise_1() {
    build_chapter
    run_both --model synthetic:tiny --device cpu
    same_bytes || wrong "The clip's bytes have changed. Is the mask converted twice, or not at all?"
    each=$(jq .counters.prompt_mask_launches_per_forward "$SCRATCH/before")
    launches=$(saved launches) expected=$((each * (11 - 2)))
    [ "$launches" -ge $expected ] ||
        wrong "On LTX-2.5 it saves $launches launches. Which pointer does enter() call, and could it be one of yours?"
    [ "$launches" -le $expected ] ||
        wrong "It saves $launches launches, more than once a stage can. To drop the mask is right only while it is all ones."
    right "It saves $launches launches, and keeps the bytes."
}

exercise_2() {
    build_chapter
    run_both --model synthetic:19b-tiny --device emu --width 32 --height 32 --num-frames 1 --precision f32 \
        --pipeline one-stage --num-inference-steps 2 --video-stg-blocks 1 --audio-stg-blocks 1 --max-batch-size 3
    same_bytes || wrong "On emu the bytes differ. How many rows has each of the projection's products, with and without your chapter?"
    holds "$(saved flops) > 0" || wrong "The bytes are the same, but the guided job no longer saves any arithmetic."
    right "The guided job keeps its bytes on the emulator, and still saves arithmetic."
}
