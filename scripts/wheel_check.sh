#!/bin/sh
# usage: wheel_check.sh [VERSION | newest]
# Builds against PyPI's torch, found as a user's installed copy would be, and runs the tests that
# reach libtorch. The default version is the oldest that saccade supports. All versions share one
# folder, so that the C is compiled once.
set -eu
cd "$(dirname "$0")/.."
version=${1:-}
set -- tests/e2e/test_structures.py tests/e2e/test_never_wrong.py tests/e2e/test_check.py \
    tests/e2e/test_heif.py # whose library needs a newer C++ runtime than the system's
if [ "$version" = newest ]; then
    venv=$(scripts/torch.sh newest)
else
    venv=$(scripts/torch.sh wheel "$version")
    set -- "$@" tests/e2e/test_same_answer.py tests/e2e/test_models.py tests/e2e/test_resources.py \
        tests/e2e/test_triton_folder.py tests/e2e/test_exported.py
fi

unset LIBTORCH CUDA
# A remembered CUDA=1 would win over the installed copy.
if [ -f .deps/use-cuda ]; then
    LIBTORCH=$(echo "$venv"/lib/*/site-packages/torch)
    export LIBTORCH
fi
export TEST_NARROW=1
TEST_NO_SIMULATION=1 PATH=$venv/bin:$PATH scripts/test.sh release build/wheel "$@"
grep -qF "$venv" build/wheel/.options || {
    echo "wheel_check.sh: the build did not use the wheel" >&2
    exit 1
}
[ -f build/wheel/libsaccade_torch_cuda.so ] || ! grep -q nvcc "$venv/needed.txt" || {
    echo "wheel_check.sh: the CUDA modules were not built" >&2
    exit 1
}
[ "$version" = newest ] || exit 0

# Here the newest PyTorch also writes the files, and runs the exporter and the manual's examples.
preset=release folder=build/wheel
# shellcheck source=scripts/test_environment.sh
. scripts/test_environment.sh
"$venv/bin/python" -m pytest -q tests/e2e/test_exported.py tests/python/test_export_program.py \
    'tests/e2e/test_manual.py::test_the_examples_run[models]' \
    'tests/e2e/test_manual.py::test_the_examples_run[export]'
