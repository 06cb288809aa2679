#!/bin/sh
# usage: wheel_check.sh [VERSION]
# Builds against PyPI's torch, found as a user's installed copy would be, and runs the tests that
# reach libtorch. The default version is the oldest that saccade supports.
set -eu
cd "$(dirname "$0")/.."
version=${1:-2.10.0}
venv=$PWD/.deps/wheel-$version

if [ ! -f "$venv/.done" ]; then
    echo "Installing torch $version from PyPI into .deps/wheel-$version (about 1 GB)"
    .deps/python/bin/python -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --no-deps --no-compile "torch==$version"
    # Of the gigabytes of CUDA that the wheel asks for, libtorch_cpu.so loads only these two. With
    # the headers in nvcc's package, they are also enough to compile the CUDA modules.
    grep -hE '^Requires-Dist: nvidia-cuda-(cupti|runtime)' "$venv"/lib/*/site-packages/torch-*/METADATA |
        cut -d' ' -f2- >"$venv/needed.txt"
    ! grep -q cu12 "$venv/needed.txt" || echo 'nvidia-cuda-nvcc-cu12==12.8.*' >>"$venv/needed.txt"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --no-deps -r "$venv/needed.txt"
    touch "$venv/.done"
fi

unset LIBTORCH CUDA
# A remembered CUDA=1 would win over the installed copy.
if [ -f .deps/use-cuda ]; then
    LIBTORCH=$(echo "$venv"/lib/*/site-packages/torch)
    export LIBTORCH
fi
PATH=$venv/bin:$PATH scripts/test.sh release build/wheel \
    tests/e2e/test_same_answer.py tests/e2e/test_models.py tests/e2e/test_resources.py \
    tests/e2e/test_startup.py tests/e2e/test_gpu_keypoints.py tests/e2e/test_gpu_models.py \
    tests/e2e/test_structures.py tests/e2e/test_never_wrong.py tests/e2e/test_check.py
grep -qF "$venv" build/wheel/.options || {
    echo "wheel_check.sh: the build did not use the wheel" >&2
    exit 1
}
[ -f build/wheel/libsaccade_torch_cuda.so ] || ! grep -q nvcc "$venv/needed.txt" || {
    echo "wheel_check.sh: the CUDA modules were not built" >&2
    exit 1
}
