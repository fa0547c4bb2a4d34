# shellcheck shell=sh
# The checks of lab 2: see common.sh.

[ -s "$FOLDER/red.jsonl" ] || cannot_tell "this check reads $FOLDER/red.jsonl. Run the lab's first block."

# row_of PATTERN ROW COLUMNS: a line of "PLACE SHAPE VALUE..." for each op of the lab's recording that matches.
row_of() {
    build/ltx2 inspect "$FOLDER/red.jsonl" --ops "$1" --row "$2" --columns "$3" >"$SCRATCH/listing"
    awk 'NF == 1 { place = $1 } $4 == "BF16" { $1 = place; $2 = $4 = ""; print }' "$SCRATCH/listing"
}

# Wrong: 1.711; -0.47; -0.70; 2.12
exercise_1() {
    need_number "the gate"
    gate=$(row_of 'stage1/step0/*/block0/video_self/combine:add' 0 513 | awk '{ print $(3 + 512) }')
    near "$NUMBER" "$gate" 0.03 && right "The program's own is $gate."
    near "-($NUMBER)" "$gate" 0.03 && wrong "Mind the signs."
    holds "$NUMBER > 1" && wrong "This is not a head's knob, but the gate in x + gate * update. What did x gain, and from what update?"
    wrong "Find x before the sublayer, x after it, and the update that the gate multiplied. Each is a line of a listing."
}

# Wrong: 1.135; -0.864; -65; 0.83
exercise_2() {
    need_number "the angle in radians"
    # RoPE's table has a cosine for each pair of the video's channels, and then a sine.
    angle=$(row_of stage1/start/sinusoids 5 256 | awk '$2 == "16x256" { print atan2($(3 + 128 + 2), $(3 + 2)) }')
    same_angle() { holds "cos(($1) - ($angle)) > cos(0.05)"; }
    same_angle "$NUMBER" && right "RoPE's table, at stage1/start/sinusoids, has its cosine and sine."
    same_angle "-($NUMBER)" && wrong "The size is right, but not the direction. See which of the pair is a in RopeOp, and which is b."
    same_angle "$NUMBER * atan2(0, -1) / 180" && wrong "That is in degrees."
    wrong "Take channel 2 and its partner as a point (a, b). atan2(b, a) is its direction: find that before RoPE and after it."
}

# Wrong: block2/video_cross; block0/video_text; block1/video_self
exercise_3() {
    need_answer "a block and a sublayer, such as block0/video_self,"
    block=$(printf '%s\n' "$ANSWER" | sed -n 's/.*block[ _]*\([0-9][0-9]*\).*/\1/p')
    case $ANSWER in
    *audio_*) wrong "Only a sublayer of the video tower writes to our token." ;;
    *self*) sublayer=self ;;
    *text*) sublayer=text ;;
    *cross* | *exchange*) sublayer=cross ;;
    *feed*) sublayer=feed_forward ;;
    *) block= ;;
    esac
    [ -n "$block" ] || cannot_tell "give a block and a sublayer, such as block0/video_self."
    moved_most=$(row_of 'stage1/step0/*/video_*/multiply_add' 5 20 | awk '$2 == "16x256" {
            moved = 0
            for (i = 3 + 17; i <= 3 + 19; i++) {
                moved += ($i - before[i]) ^ 2
                before[i] = $i
            }
            if (seen++ && moved > most) { most = moved; place = $1 }
        } END { print place }')
    case $moved_most in */block$block/video_$sublayer) right "The shape and the colour come by different roads." ;; esac
    wrong "That is not where those channels move most. Record a prompt that differs in the shape alone, and follow channel 17 in both runs."
}
