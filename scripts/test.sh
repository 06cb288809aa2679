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

if [ $# -gt 0 ]; then
    scripts/build.sh "$preset" "$folder" saccade simulation
else
    scripts/build.sh "$preset" "$folder" saccade simulation unit_tests check_kernels
    case $preset in
    release) cases=300 ;;
    tsan) cases=60 && set -- tests/e2e -m "not pixels and not answers and not starting" ;;
    *) cases=60 && set -- tests/e2e ;; # the package's own tests run no C
    esac
    "$folder/tests/unit_tests"
    "$folder/tests/check_kernels" --cases $cases
    # The emulator changes stacks, which the sanitizers cannot follow.
    if [ "$preset" = release ]; then
        scripts/build.sh "$preset" "$folder" check_gpu_kernels_emulated check_gpu_kernels_simulated
        "$folder/tests/check_gpu_kernels_emulated"
        "$folder/tests/check_gpu_kernels_simulated"
    fi
fi
# A file's tests share their daemons, so each file stays on one process.
.deps/python/bin/python -m pytest -q --numprocesses 2 --dist loadfile "$@"
