#!/bin/sh
# usage: test.sh PRESET FOLDER [PYTEST_ARGUMENT...]
# Builds one preset and runs the unit tests, the kernel checker and the end-to-end tests on it.
# With arguments it runs only the tests that pytest chooses by them.
set -eu
cd "$(dirname "$0")/.."
preset=$1 folder=$2
shift 2

scripts/packages.sh build test
# shellcheck source=scripts/test_environment.sh
. scripts/test_environment.sh

targets=saccade
[ -n "${TEST_NO_SIMULATION:-}" ] || targets="$targets simulation"
# The emulator changes stacks, which the sanitizers cannot follow.
gpu_checks=
[ "$preset" != release ] || gpu_checks="check_gpu_kernels_emulated check_gpu_kernels_simulated"
[ $# -gt 0 ] || targets="$targets unit_tests check_kernels $gpu_checks"
# shellcheck disable=SC2086 # one word for each target
scripts/build.sh "$preset" "$folder" $targets

if [ $# = 0 ]; then
    # The Python package's own tests run no C, so the sanitizers leave them out.
    case $preset in
    release) cases=300 ;;
    tsan) cases=60 && set -- @tests/e2e/threaded.txt -m "not pixels and not answers and not starting" ;;
    *) cases=60 && set -- tests/e2e ;;
    esac
    "$folder/tests/unit_tests"
    "$folder/tests/check_kernels" --cases $cases
    for check in $gpu_checks; do
        "$folder/tests/$check"
    done
fi
# A file's tests share their daemons, so each file stays on one process. Tests wait for much of
# their time, so it takes three processes to keep two cores busy.
.deps/python/bin/python -m pytest -q --numprocesses 3 --dist loadfile "$@"
