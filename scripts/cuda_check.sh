#!/bin/sh
# usage: cuda_check.sh
# All of the CUDA build that can be checked with no GPU: make gpu-check's rehearsal, offline, against
# PyPI's CUDA libtorch and the real toolkit's headers; then what the linker kept, and a start with
# no driver.
set -eu
cd "$(dirname "$0")/.."
python=$(scripts/torch.sh cuda-python)
PATH=$(dirname "$python"):$PATH
scripts/packages.sh build test offline
scripts/gpu_kit.sh

# Every test file is imported, and the answers and threads of this libtorch are checked. make test
# has run the rest on the same version.
export ONLY='test_same_answer or test_resources'
export TEST_NARROW=1

# A network namespace of its own has nothing but loopback. Only root may make one directly.
as_user=
[ "$(id -u)" = 0 ] || as_user=--map-root-user
unshare --net $as_user sh -c 'ip link set lo up && exec scripts/gpu_check.sh cpu'

TEST_DAEMON=$PWD/build/gpu-check/saccade PYTHONPATH=build/gpu-check/python \
    "$python" -m pytest -q tests/cuda_build \
    tests/e2e/test_packages.py::test_a_package_that_links_libtorch_with_no_run_path_loads
