#!/bin/sh
# usage: wheel_check.sh [VERSION]
# Builds against PyPI's torch, found as a user's installed copy would be, and runs the tests that
# reach libtorch. The default version is the oldest that saccade supports.
set -eu
cd "$(dirname "$0")/.."
venv=$(scripts/torch.sh wheel "$@")

unset LIBTORCH CUDA
# A remembered CUDA=1 would win over the installed copy.
if [ -f .deps/use-cuda ]; then
    LIBTORCH=$(echo "$venv"/lib/*/site-packages/torch)
    export LIBTORCH
fi
TEST_NARROW=1 TEST_NO_SIMULATION=1 PATH=$venv/bin:$PATH scripts/test.sh release build/wheel \
    tests/e2e/test_same_answer.py tests/e2e/test_models.py tests/e2e/test_resources.py \
    tests/e2e/test_triton_folder.py tests/e2e/test_structures.py tests/e2e/test_never_wrong.py \
    tests/e2e/test_check.py \
    tests/e2e/test_heif.py # whose library needs a newer C++ runtime than the system's
grep -qF "$venv" build/wheel/.options || {
    echo "wheel_check.sh: the build did not use the wheel" >&2
    exit 1
}
[ -f build/wheel/libsaccade_torch_cuda.so ] || ! grep -q nvcc "$venv/needed.txt" || {
    echo "wheel_check.sh: the CUDA modules were not built" >&2
    exit 1
}
