#!/bin/sh
# usage: lint.sh lint|format
# Checks every C, C++, Python and shell file, or rewrites them in the house format.
set -eu
cd "$(dirname "$0")/.."
python=.deps/python/bin/python

sources() {
    find model proto runtime server tests -type f \( "$@" \) | sort
}
c_and_headers=$(sources -name '*.[ch]' -o -name '*.[ch]pp' -o -name '*.cu' -o -name '*.cuh')

scripts/packages.sh build test lint
if [ "$1" = format ]; then
    echo "$c_and_headers" | xargs clang-format-14 -i
    $python -m ruff check --quiet --select I --fix
    $python -m ruff format --quiet
    exit
fi

echo "clang-format, ruff, mypy and ShellCheck"
echo "$c_and_headers" | xargs clang-format-14 --dry-run --Werror
$python -m ruff check --quiet
$python -m ruff format --quiet --check
$python -m mypy --config-file python/pyproject.toml --no-error-summary python/saccade scripts
# shellcheck disable=SC2046 # one word for each file
shellcheck .ci/run scripts/test_environment.sh $(grep -rlE "^#!/.*sh$" scripts deploy)

echo "clang-tidy"
# A folder of its own, so that it can run beside a build.
scripts/build.sh release build/lint build.ninja inference_schema health_schema onnx_schema >/dev/null
# The C++ goes first, as the build groups it, since each group is one long job.
grouped=$(find build/lint -name '*UnifiedSource*.cxx')
# shellcheck disable=SC2086 # one word for each file
alone=$(sources -name '*.cpp' | while read -r file; do grep -qF "$file" $grouped || echo "$file"; done)
# The kernels' compiler needs NVRTC's header, which this build lacks.
# shellcheck disable=SC2016 # the inner shell expands these
{ echo "$grouped" "$alone" && sources -name '*.c' ! -path 'runtime/cuda/compiler/*'; } | xargs -P "$(nproc)" -n 1 sh -c '
    report=$(clang-tidy-14 --quiet --config-file=.clang-tidy -p build/lint "$1" 2>&1) || { echo "$report"; exit 1; }' sh
