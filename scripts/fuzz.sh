#!/bin/sh
# usage: fuzz.sh [SECONDS [NAME...]]
# Runs each target in tests/fuzz, two at a time: a fixed number of inputs from a fixed seed, or for
# SECONDS each from a new seed and from what earlier long runs found. A finding fails the run.
set -eu
cd "$(dirname "$0")/.."
seconds=${1:-}
[ $# = 0 ] || shift
case $seconds in
*[!0-9]* | 0*)
    echo "usage: fuzz.sh [SECONDS [NAME...]]" >&2
    exit 2
    ;;
esac
names=${*:-$(basename -s .c tests/fuzz/*.c)}

scripts/packages.sh fuzz
# shellcheck disable=SC2046,SC2086 # one word for each target
scripts/build.sh fuzz build/fuzz $(printf 'fuzz_%s ' $names)

export UBSAN_OPTIONS=print_stacktrace=1
mkdir -p build/fuzz/findings

fuzz() {
    name=$1 program=build/fuzz/tests/fuzz/fuzz_$1 log=build/fuzz/$1.log
    if [ -n "$seconds" ]; then
        corpus=build/fuzz/corpus/$name
        set -- -max_total_time="$seconds"
    else
        corpus=build/fuzz/short/$name
        rm -rf "$corpus"
        set -- -seed=1 -runs=60000 -reload=0
        [ "$name" != transports ] || set -- "$@" -runs=15000 # Each input is a whole connection.
    fi
    [ ! -f "tests/fuzz/$name.dict" ] || set -- "$@" -dict="tests/fuzz/$name.dict"
    mkdir -p "$corpus"
    if "$program" "$@" -timeout=20 -artifact_prefix="build/fuzz/findings/$name-" \
        "$corpus" "tests/fuzz/seeds/$name" >"$log" 2>&1; then
        echo "$name: $(tail -n 1 "$log")"
        return
    fi
    grep -v '^#[0-9]' "$log" | tail -n 80
    echo "$name FAILED; its log is $log"
    sed -n "s|.*Test unit written to |To see it again: $program |p" "$log"
    return 1
}

# Making a folder succeeds only once, so each target goes to whichever lane is free first.
lane() {
    result=0
    for next in $names; do
        mkdir "build/fuzz/taken/$next" 2>/dev/null || continue
        fuzz "$next" || result=1
    done
    return $result
}

rm -rf build/fuzz/taken
mkdir build/fuzz/taken
failed=0
lane &
lane || failed=1
wait $! || failed=1
exit $failed
