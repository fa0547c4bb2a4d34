# shellcheck shell=sh
# The checks of lab 1: see common.sh.

count() {
    build/ltx2 generate --device dry --model synthetic:22b --prompt "A fox." "$@"
}

# Wrong: 2688; 576; 588
exercise_1() {
    need_count "the number of tokens"
    # The report has no count of tokens. But chapter 1 masks every pair of them in two bytes, a guide's included.
    tokens_with_guide() {
        count --width 768 --height 512 --num-frames "$1" --chapter 1 --image pocket/guide.png 1 1 0 \
            --guide-attention 0.7 --guide-stages 1 --quiet --report /dev/stdout | jq '.counters.mask_bytes / 2 | sqrt'
    }
    all=$(tokens_with_guide 49) longer=$(tokens_with_guide 57)
    at_one_time=$((longer - all))
    tokens=$((all - at_one_time))
    [ "$NUMBER" != $((4 * tokens)) ] || wrong "That is stage 2's count. At what size does stage 1 work?"
    [ "$NUMBER" != $((2 * tokens)) ] || wrong "Stage 1 halves both the width and the height."
    [ "$NUMBER" != $((tokens - at_one_time)) ] || wrong "The first frame has tokens of its own."
    [ "$NUMBER" = "$tokens" ] || wrong "Count the tokens across and down, and then the times at which there are any."
    right "Stage 2 has four times as many."
}

# The PSNR between two pictures, each made into a clip of one frame.
psnr_between() {
    mkdir -p "$SCRATCH/a" "$SCRATCH/b"
    cp "$1" "$SCRATCH/a/0.png"
    cp "$2" "$SCRATCH/b/0.png"
    build/ltx2 compare "$SCRATCH/a" "$SCRATCH/b" --threads 1 --quiet --report /dev/stdout | jq '.psnr | floor'
}

# The pocket model's hum follows a sliding shape from one ear to the other.
sound_moves_left() {
    od -A n -v -j 44 -t d2 -w4 "$1" | awk '
        { louder_on_right[NR] = $2 * $2 - $1 * $1; energy += $2 * $2 + $1 * $1 }
        END {
            for (i = 1; i <= NR; i++)
                drift += i <= NR / 2 ? louder_on_right[i] : -louder_on_right[i]
            exit !(drift > energy / 5)
        }'
}

exercise_2() {
    end=$FOLDER/there/frame_00024.png start=$FOLDER/back/frame_00000.png
    need_file "$end" "Run the lab's commands first."
    need_file "$start" "--frames-dir $FOLDER/back writes it."
    need_file "$FOLDER/back.wav" "--wav writes it."
    psnr=$(psnr_between "$end" "$start")
    [ -n "$psnr" ] || wrong "The two clips must have the same size."
    [ "$psnr" -ge 30 ] ||
        wrong "The square jumps: $end and $start have a PSNR of only $psnr dB, and this needs 30. How can you dictate a frame?"
    sound_moves_left "$FOLDER/back.wav" || wrong "It starts in the right place, but its sound does not move from right to left."
    right "The two clips meet at $psnr dB, and the sound goes left."
}

# Wrong: 35; 50; 0.65; 100
exercise_3() {
    need_number "a percentage"
    stage2_pflop() {
        count --width 1920 --height 1088 --num-frames $((8 * $1 - 7)) 2>&1 | awk '$1 == "stage2" && $5 == "PFLOP" { print $4 }'
    }
    short=$(stage2_pflop 11) long=$(stage2_pflop 31)
    share="100 * ($long / 31 - $short / 11) / (31 - 11) * 31 * 31 / $long"
    near "$NUMBER" "$share" 3 && right "The longer the clip, the larger that share."
    near "100 * $NUMBER" "$share" 3 && wrong "Give it as a percentage, from 0 to 100."
    near "100 - $NUMBER" "$share" 3 && wrong "That is the share of the first kind."
    wrong "Write the arithmetic as a n + b n^2, and count another length to find a and b. Keep it long, and mind the first frame."
}
