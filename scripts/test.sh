#!/bin/sh
# usage: test.sh PRESET FOLDER [PYTEST_ARGUMENT...]
# Builds one preset and runs the unit tests, the kernel checker and the end-to-end tests on it.
set -eu
cd "$(dirname "$0")/.."
preset=$1 folder=$2
shift 2

scripts/packages.sh build test
scripts/build.sh "$preset" "$folder" saccade simulation unit_tests check_kernels

# libtorch is not instrumented: its own locks are invisible, and it frees nothing at exit.
export ASAN_OPTIONS="exitcode=99 detect_stack_use_after_return=1"
export LSAN_OPTIONS="suppressions=$PWD/tests/leaks.supp print_suppressions=0"
export UBSAN_OPTIONS="exitcode=99 print_stacktrace=1"
export TSAN_OPTIONS="exitcode=99 halt_on_error=1 ignore_noninstrumented_modules=1"

cases=300
if [ "$preset" != release ]; then
    cases=60
    [ $# -gt 0 ] || [ "$preset" != tsan ] || set -- tests/e2e -m "not pixels and not answers"
    [ $# -gt 0 ] || set -- tests/e2e # the package's own tests run no C
fi
"$folder/tests/unit_tests"
"$folder/tests/check_kernels" --cases $cases
# PyTorch's idle threads would spin for 200 ms, on the cores that the other tests need.
export KMP_BLOCKTIME=0
# A file's tests share their daemons, so each file stays on one process.
TEST_PRESET=$preset TEST_DAEMON=$PWD/$folder/saccade .deps/python/bin/python -m pytest -q \
    --numprocesses 2 --dist loadfile "$@"
