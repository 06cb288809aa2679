#!/bin/sh
# usage: bench.sh [ARGUMENT...]
# Runs tests/bench/compare, or the module there that BENCHMARK names.
# The other engines and servers go into .deps/peers, a venv over
# .deps/python, so that they have the same PyTorch.
set -eu
cd "$(dirname "$0")/.."

scripts/packages.sh bench
scripts/clients_check.sh install # for perf_analyzer
base=$(scripts/torch.sh pinned-python)
venv=$(realpath .deps)/peers
wanted=$(cat scripts/torchvision.sh .deps/python/.specs tests/models/requirements.txt tests/bench/requirements.txt)
if [ "$(cat "$venv/.specs" 2>/dev/null)" != "$wanted" ]; then
    echo "Installing the peers and the model libraries from PyPI, and torchvision from conda-forge, into .deps/peers"
    "$base" -m venv --clear --without-pip --system-site-packages "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --root-user-action ignore \
        --no-deps --only-binary :all: -r tests/models/requirements.txt -r tests/bench/requirements.txt
    scripts/torchvision.sh "$venv"
    echo "$wanted" >"$venv/.specs"
fi

export HF_HUB_DISABLE_TELEMETRY=1 ORT_DISABLE_TELEMETRY=1
PYTHONPATH=$PWD/python:$PWD/tests exec "$venv/bin/python" -u -m "bench.${BENCHMARK:-compare}" "$@"
