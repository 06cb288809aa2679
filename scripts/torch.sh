#!/bin/sh
# usage: torch.sh libtorch       prints the folder of the libtorch to build against
#        torch.sh python         prints a Python that has PyTorch
#        torch.sh pinned-python  the same, but always the one in .deps
#        torch.sh cuda-python    the one in .deps that has PyPI's torch, with CUDA
#        torch.sh wheel [VERSION]  a venv in .deps that has PyPI's torch, without most of CUDA
#        torch.sh newest           the same for the newest torch, which its Python can import
#        torch.sh nvjpeg [MAJOR]   a folder in .deps that has PyPI's nvJPEG for that CUDA
#        torch.sh codecs           a folder in .deps that has conda-forge's libheif and libjxl
# The user's own comes first. Otherwise one goes into .deps: PyPI's on a machine with a GPU, and
# elsewhere conda-forge's CPU build, at a tenth of the download. Only that step needs the network.
# CUDA=1 asks for PyPI's, and is remembered until CUDA=0.
set -eu
cd "$(dirname "$0")/.."

version=2.14.1
oldest=2.10.0
newest=2.16.0
cuda_major=13 # of that version's wheel
build='cpu_*'
[ "$(uname -m)" != x86_64 ] || build='cpu_mkl*'

# Prints where python3's torch is, if it is recent enough, without the seconds that an import takes.
own_torch() {
    command -v python3 >/dev/null && python3 -c '
import importlib.metadata, importlib.util, os, sys
spec = importlib.util.find_spec("torch")
if not spec or not spec.origin:
    sys.exit(1)
found = importlib.metadata.version("torch")
if [int(part) for part in found.split(".")[:2]] < [2, 10]:
    sys.exit(f"Not using the installed torch {found}: saccade needs 2.10 or later.")
print(os.path.dirname(spec.origin))'
}

# install_pinned FOLDER SPEC...
install_pinned() {
    folder=.deps/$1
    shift
    [ "$(cat "$folder/.specs" 2>/dev/null)" != "$*" ] || return 0
    scripts/packages.sh python
    if [ ! -f .deps/installer/.done ]; then
        echo "Installing py-rattler, which installs conda packages, into .deps/installer" >&2
        python3 -m venv --clear .deps/installer
        .deps/installer/bin/pip install --quiet --disable-pip-version-check py-rattler==0.30.0
        touch .deps/installer/.done
    fi
    echo "Installing $* from conda-forge into $folder" >&2
    rm -rf "$folder"
    .deps/installer/bin/python scripts/conda_install.py "$(realpath -m "$folder")" "$@"
    echo "$*" >"$folder/.specs"
}

pinned_python() {
    # TorchScript is not supported on Python 3.14.
    install_pinned python 'python 3.13.*' "pytorch ==$version $build" numpy pip >&2
    echo "$PWD/.deps/python/bin/python"
}

# nvjpeg MAJOR
# PyTorch's wheel does not bring it. The versions are those of CUDA 13.0 and 12.8.
nvjpeg() {
    case $1 in
    13) spec=nvidia-nvjpeg==13.0.1.86 ;;
    12) spec=nvidia-nvjpeg-cu12==12.3.5.92 ;;
    *) echo "No nvJPEG is pinned for CUDA $1." >&2 && exit 1 ;;
    esac
    folder=$PWD/.deps/nvjpeg-$1
    if [ "$(cat "$folder/.specs" 2>/dev/null)" != "$spec" ]; then
        scripts/packages.sh python
        echo "Installing $spec from PyPI into .deps/nvjpeg-$1 (4 MB)" >&2
        rm -rf "$folder"
        python3 -m venv "$folder/venv"
        "$folder/venv/bin/pip" install --quiet --disable-pip-version-check --no-deps --no-compile \
            --retries 1 --target "$folder" "$spec" >&2
        rm -rf "$folder/venv"
        echo "$spec" >"$folder/.specs"
    fi
    echo "$folder"
}

# Debian 12's libheif cannot read the HEICs of iOS 18, and its libjxl aborts on some damaged files.
codecs() {
    install_pinned codecs 'libheif 1.23.*' 'libjxl 0.12.*' >&2
    echo "$PWD/.deps/codecs"
}

cuda_python() {
    # The second has the few toolkit headers that torch's own dependencies lack.
    specs="torch==$version nvidia-cuda-crt==13.0.* numpy"
    if [ "$(cat .deps/cuda/.specs 2>/dev/null)" != "$specs" ]; then
        scripts/packages.sh python
        echo "Installing $specs from PyPI into .deps/cuda (about 3 GB)" >&2
        python3 -m venv --clear .deps/cuda
        echo "$specs" | xargs .deps/cuda/bin/pip install --quiet --disable-pip-version-check --no-compile >&2
        echo "$specs" >.deps/cuda/.specs
    fi
    echo "$PWD/.deps/cuda/bin/python"
}

cuda_libtorch() {
    cuda_python >/dev/null
    touch .deps/use-cuda
    realpath .deps/cuda/lib/python3*/site-packages/torch
}

# wheel VERSION
wheel() {
    venv=$PWD/.deps/wheel-$1
    if [ ! -f "$venv/.done" ]; then
        base=$(pinned_python)
        echo "Installing torch $1 from PyPI into .deps/wheel-$1 (about 1 GB)" >&2
        "$base" -m venv --clear "$venv"
        "$venv/bin/pip" install --quiet --disable-pip-version-check --no-deps --no-compile "torch==$1" >&2
        # Of the gigabytes of CUDA that the wheel asks for, libtorch_cpu.so loads only these two. With
        # the headers in nvcc's package, they are also enough to compile the CUDA modules.
        grep -hE '^Requires-Dist: nvidia-cuda-(cupti|runtime)' "$venv"/lib/*/site-packages/torch-*/METADATA |
            cut -d' ' -f2- >"$venv/needed.txt"
        ! grep -q cu12 "$venv/needed.txt" || echo 'nvidia-cuda-nvcc-cu12==12.8.*' >>"$venv/needed.txt"
        "$venv/bin/pip" install --quiet --disable-pip-version-check --no-deps -r "$venv/needed.txt" >&2
        touch "$venv/.done"
    fi
    echo "$venv"
}

# Importing torch loads all of its CUDA libraries. The tests' own packages come from .deps/python.
newest() {
    venv=$PWD/.deps/newest-$newest
    if [ ! -f "$venv/.done" ]; then
        base=$(pinned_python)
        echo "Installing torch $newest from PyPI into .deps/newest-$newest (about 3 GB)" >&2
        "$base" -m venv --clear --without-pip --system-site-packages "$venv"
        set -- "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile \
            --ignore-installed --no-warn-conflicts
        "$@" --no-deps "torch==$newest" >&2
        sed -nE 's/^Requires-Dist: ((nvidia-|cuda-toolkit).*)/\1/p' \
            "$venv"/lib/*/site-packages/torch-*/METADATA >"$venv/needed.txt"
        "$@" -r "$venv/needed.txt" >&2
        touch "$venv/.done"
    fi
    echo "$venv"
}

case ${1:-} in
libtorch)
    [ "${CUDA:-}" != 0 ] || rm -f .deps/use-cuda
    if [ -n "${LIBTORCH:-}" ]; then
        realpath -m "$LIBTORCH"
    elif [ "${CUDA:-}" = 1 ] || [ -f .deps/use-cuda ]; then
        cuda_libtorch
    elif own_torch; then
        :
    elif [ "${CUDA:-}" != 0 ] && nvidia-smi -L 2>/dev/null | grep -q ^GPU; then
        cuda_libtorch
    else
        install_pinned libtorch "libtorch ==$version $build" >&2
        echo "$PWD/.deps/libtorch"
    fi
    ;;
python)
    if own_torch >/dev/null && python3 -c 'import numpy' 2>/dev/null; then
        command -v python3
    else
        pinned_python
    fi
    ;;
pinned-python) pinned_python ;;
cuda-python) cuda_python ;;
wheel) wheel "${2:-$oldest}" ;;
newest) newest ;;
nvjpeg) nvjpeg "${2:-$cuda_major}" ;;
codecs) codecs ;;
*)
    echo "usage: torch.sh libtorch|python|pinned-python|cuda-python|wheel|newest|nvjpeg|codecs" >&2
    exit 2
    ;;
esac
