#!/bin/sh
# usage: model_check.sh [install | PYTEST_ARGUMENT...]
# Exports published models, and compares the daemon's answers with their own libraries'.
# Those libraries go into .deps/models, a venv over .deps/python.
set -eu
cd "$(dirname "$0")/.."
venv=$(realpath .deps)/models

base=$(scripts/torch.sh pinned-python)
wanted=$(cat scripts/torchvision.sh .deps/python/.specs tests/models/requirements.txt)
if [ "$(cat "$venv/.specs" 2>/dev/null)" != "$wanted" ]; then
    echo "Installing the model libraries from PyPI, and torchvision from conda-forge, into .deps/models"
    "$base" -m venv --clear --without-pip --system-site-packages "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
        -r tests/models/requirements.txt
    scripts/torchvision.sh "$venv"
    echo "$wanted" >"$venv/.specs"
fi

[ "${1:-}" != install ] || exit 0
[ $# -gt 0 ] || set -- --numprocesses 2 --dist loadfile tests/models
# Two test processes and their daemons share the cores, where spinning threads would starve others.
OMP_NUM_THREADS=1 OMP_WAIT_POLICY=PASSIVE "$venv/bin/python" -m pytest -q "$@"
