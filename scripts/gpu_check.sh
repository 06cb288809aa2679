#!/bin/sh
# usage: gpu_check.sh [cuda|cpu]
# Builds against python3's torch and gpu-kit/, runs a benchmark and the end-to-end tests on the GPU,
# and writes a report. With the kit it needs no network. cpu rehearses all of that without a GPU.
# ONLY chooses among the tests, as pytest's -k does.
set -eu
cd "$(dirname "$0")/.."
device=${1:-cuda}
folder=$PWD/build/gpu-check
report=$folder/report.txt
deadline=$(($(date +%s) + 570))

if [ "$device" != cpu ] && [ ! -e /dev/nvidiactl ] && [ ! -e /dev/dxg ]; then
    echo "gpu-check: this machine has no NVIDIA GPU, so nothing was checked" >&2
    exit 1
fi
python=python3
[ ! -f .deps/use-cuda ] || python=$PWD/.deps/cuda/bin/python
torch=$($python - "$device" <<'PYTHON'
import os, sys
try:
    import numpy, torch
except ImportError as error:
    sys.exit(f"gpu-check: {error}; install PyTorch and NumPy for python3, or run make CUDA=1")
if sys.argv[1] != "cpu" and not torch.cuda.is_available():
    sys.exit(f"gpu-check: PyTorch {torch.__version__} cannot use the GPU, so nothing was checked")
print(os.path.dirname(torch.__file__))
PYTHON
)
[ -d gpu-kit/nvjpeg ] || scripts/gpu_kit.sh

mkdir -p "$folder"
rm -rf "$report" "$folder/python" "$folder/CMakeCache.txt"
tag=$($python -c 'import sys; print("cp%d%d" % sys.version_info[:2])')
for wheel in gpu-kit/wheels/*.whl; do
    case $wheel in
    *-none-any.whl | *-abi3-* | *-$tag-*) $python -m zipfile -e "$wheel" "$folder/python" ;;
    esac
done
export PYTHONPATH="$folder/python:$PWD/python:$PWD/tests${PYTHONPATH:+:$PYTHONPATH}"
export PYTHONUNBUFFERED=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
export TEST_DEVICE="$device" TEST_DAEMON="$folder/saccade"

failed=
# step TITLE MOST_SECONDS COMMAND...
step() {
    title=$1 start=$(date +%s)
    limit=$((deadline - start > $2 ? $2 : deadline - start))
    shift 2
    printf '\n## %s\n' "$title" | tee -a "$report"
    rm -f "$folder/.passed"
    # On an interrupt, pytest still prints what it has found so far.
    { timeout -s INT -k 10 $((limit > 1 ? limit : 1)) "$@" 2>&1 && touch "$folder/.passed"; } |
        tee -a "$report"
    verdict=passed
    [ -f "$folder/.passed" ] || verdict=FAILED failed="$failed, $title"
    echo "($verdict, in $(($(date +%s) - start)) s of at most $limit)" | tee -a "$report"
}

echo "# saccade $(git describe --always --dirty 2>/dev/null || true) on $device" | tee "$report"
step Machine 30 "$python" -m bench.machine
# shellcheck disable=SC2016 # the inner shell expands these
step Build 300 sh -c '
    cmake -S . -B "$1" -DLIBTORCH="$2" -DSACCADE_KIT="$PWD/gpu-kit" -DSACCADE_WERROR="${CI:-OFF}" \
        >"$1/build.log" && grep -E "^-- (CUDA|nvJPEG)" "$1/build.log"
    cmake --build "$1" -j "$(nproc)" --target all load_generator >>"$1/build.log" 2>&1 ||
        { tail -n 40 "$1/build.log"; exit 1; }
    ' sh "$folder" "$torch"
if [ -z "$failed" ]; then
    if [ "$device" != cpu ]; then
        # shellcheck disable=SC2016 # the inner shell expands these
        step Kernels 90 sh -c '
            cmake --build "$1" -j "$(nproc)" --target check_gpu_kernels >>"$1/build.log" 2>&1
            "$1/tests/check_gpu_kernels" --cases 200' sh "$folder"
    fi
    step Benchmark 240 "$python" -m bench.gpu --device "$device"
    markers="not simulated"
    [ "$device" != cpu ] || markers="$markers and not gpu"
    # Each process has daemons of its own, and each of those a CUDA context: 10 for 16 cores.
    processes=$(($(nproc) * 5 / 8))
    step Tests 570 "$python" -m pytest -q -p no:cacheprovider -p xdist.plugin \
        --numprocesses $processes --maxprocesses 10 -m "$markers" -k "${ONLY:-}" tests/e2e
fi

echo
echo "The report is in build/gpu-check/report.txt." "${failed:+These failed: ${failed#, }.}"
[ -z "$failed" ]
