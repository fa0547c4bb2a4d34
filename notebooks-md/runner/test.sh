#!/bin/sh
# Tests the runner and `check` on a made-up lab, in a folder of their own: first sound, then broken in each way.
# shellcheck disable=SC2016 # the backticks and dollars are the lab's
set -eu
cd "$(dirname "$0")/../.."

mkdir -p build/labs
scratch=$(mktemp -d "$PWD/build/labs/a runner's test.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/build" "$scratch/notebooks-md/checks" "$scratch/notebooks-md/solutions"
cp -R notebooks-md/runner notebooks-md/check "$scratch/notebooks-md"
cp notebooks-md/checks/common.sh "$scratch/notebooks-md/checks"
cd "$scratch"
touch build/ltx2 && chmod +x build/ltx2
page=notebooks-md/09-test.md solutions=notebooks-md/solutions/09-test.md checks=notebooks-md/checks/09.sh
passed=0 failed=0

write_lab() {
    cat >$page <<'END'
```sh
mkdir -p build/labs/09; word=kept
```
```sh
echo "$word"; echo 'took 0.3 s [a*b]' >&2
seq 4; echo 1.0
```

```text
kept
took ... s [a*b]
...
4
1.0
```
````markdown
```sh
false
```
````
1. `notebooks-md/check 9.1 N`, `notebooks-md/check 9.2`
   ```sh
   echo ' in a list'
   ```
   ```text
    in a list
   ```
END
    printf '```sh\necho "$word" >build/labs/09/made\nnotebooks-md/check 9.1 1200\nnotebooks-md/check 9.2\n```\n' >$solutions
    cat >$checks <<'END'
# Wrong: 12; 1201
exercise_1() { need_count "a count"; [ "$NUMBER" = 1200 ] || wrong; right; }
exercise_2() { need_file "$FOLDER/made" "Make it."; right; }
END
}

# expect STATUS PATTERN COMMAND...
expect() {
    wanted=$1 pattern=$2 status=0
    shift 2
    output=$("$@" 2>&1) || status=$?
    # shellcheck disable=SC2254 # it is a pattern
    case $status:$output in
    $wanted:*$pattern*) passed=$((passed + 1)) ;;
    *) failed=$((failed + 1)) && printf '%s: expected status %s and "%s", but got %s and\n%s\n' "$*" "$wanted" "$pattern" $status "$output" ;;
    esac
}

# run_with SED-SCRIPT FILE...
run_with() {
    write_lab
    script=$1
    shift
    for file in "$@"; do
        sed "$script" "$file" >edited && mv edited "$file"
    done
    notebooks-md/runner/run.sh 09
}

expect 0 '6 passed, 0 failed, 0 skipped' run_with ''
expect 0 '6 passed, 0 failed, 0 skipped' run_with "s/\$/$(printf '\r')/" $page $solutions
expect 1 "$page:10: *- lost*+ kept*5 passed, 1 failed" run_with 's/^kept/lost/' $page
expect 1 "$page:10: *+ kept" run_with '/^kept/d' $page
expect 1 "$page:15: *- more" run_with 's/^1\.0/&\nmore/' $page
expect 1 '- 1*+ 1.0' run_with 's/^1\.0/1/' $page
expect 1 '- took ... ms' run_with 's/\.\.\. s/... ms/' $page
expect 1 '- kep...ept' run_with 's/^kept/kep...ept/' $page
expect 1 '+ 1*+ 3' run_with '/^\.\.\./d' $page
expect 1 '+ kept' run_with 10,14d $page
expect 0 '0 failed' run_with 's/ \.\.\. /   ...   /' $page
expect 0 '0 failed' run_with 's/^kept/...\n...e...\n.../' $page
expect 1 "$page:4: *status 1*1 passed, 1 failed, 4 skipped" run_with 's/^seq/false; &/' $page
expect 1 "$page:4: *status 0" run_with 's/^seq/exit; &/' $page
expect 1 "$page:4: *stopped" run_with 's/^seq/( &/' $page
expect 1 "$page:9: nothing would check" run_with '8s/^/It prints:/' $page
expect 1 "$solutions:1: *never closed" run_with '$d' $solutions
expect 1 '9.1, unsolved or with a wrong answer' run_with 's/= 1200/-ge 1200/' $checks
expect 1 '9.2, unsolved*could not finish' run_with 's/need_file/test -e "$FOLDER\/made"; :/' $checks
expect 1 '9.2, unsolved' run_with 's/word=kept/&; echo x >build\/labs\/09\/made/' $page
expect 1 "nothing here passes 'notebooks-md/check 9.2'" run_with '/9\.2/d' $solutions
expect 1 'does not give its command' run_with 's/check 9\.2//' $page
expect 1 'no exercise 9.3' run_with 's/^1\. /`notebooks-md\/check 9.3`/' $page

mkdir build/labs/09 && echo "a student's work" >build/labs/09/made
expect 0 '0 failed' run_with ''
expect 130 '' run_with 's/^seq/kill $PPID; &/' $page
expect 0 "a student's work" cat build/labs/09/made

for answer in 1200 1,200 '1 200' 1.200 "1'200" 1_200 ' 1200 Calls.' 1.2e3 "$(printf '1200\r')"; do
    expect 0 right notebooks-md/check 09.1 "$answer"
done
expect 0 right notebooks-md/check 9.1 1 200
expect 1 'not yet' notebooks-md/check 9.1 12,000
for answer in '' many 12,00,0 '1200 or 1300' 1200.5 '1200)+(0'; do
    expect 2 'ive a count' notebooks-md/check 9.1 "$answer"
done
expect 2 usage notebooks-md/check
expect 2 'no lab 8' notebooks-md/check 8.1

echo "the runner's own tests: $passed passed, $failed failed"
[ $failed = 0 ]
