#!/bin/sh
# usage: lint.sh lint|format
# Checks every C, C++, Python and shell file, or rewrites them in the house format.
set -eu
cd "$(dirname "$0")/.."
python=.deps/python/bin/python

sources() {
    find model proto runtime server tests -type f \( "$@" \) | sort
}
c_and_headers=$(sources -name '*.[ch]' -o -name '*.[ch]pp')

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
shellcheck .ci/run scripts/*.sh

echo "clang-tidy"
scripts/build.sh release build build.ninja >/dev/null
# The shim's files go first, since each takes as long as all of the C.
# shellcheck disable=SC2016 # the inner shell expands these
{ sources -name '*.cpp' && sources -name '*.c'; } | xargs -P "$(nproc)" -n 1 sh -c '
    report=$(clang-tidy-14 --quiet -p build "$1" 2>&1) || { echo "$report"; exit 1; }' sh
