#!/bin/sh
# usage: build.sh PRESET FOLDER [TARGET...]
# Installs what is missing, configures if the options have changed, and builds.
set -eu
cd "$(dirname "$0")/.."
preset=$1 folder=$2
shift 2

scripts/packages.sh build
libtorch=$(scripts/torch.sh libtorch)
werror=OFF
[ -z "${CI:-}" ] || werror=ON

configure() {
    cmake --preset "$preset" -B "$folder" --log-level=WARNING -DLIBTORCH="$libtorch" \
        -DSACCADE_WERROR=$werror >/dev/null
}

# cmake/Nvjpeg.cmake does the search. The daemon works without it, so an offline build goes on.
fetch_missing_nvjpeg() {
    major=$(sed -n 's/^NVJPEG_MISSING:INTERNAL=//p' "$folder/CMakeCache.txt")
    [ -n "$major" ] || return 0
    if scripts/torch.sh nvjpeg "$major" >/dev/null; then
        configure
    else
        echo "Building without nvJPEG, so JPEGs are decoded on the CPU. To try again: make clean" >&2
    fi
}

# cmake/Codecs.cmake names the same versions. An offline build goes on without these too.
fetch_missing_codecs() {
    pkg-config --exists 'libheif >= 1.23' 'libjxl >= 0.11' || scripts/torch.sh codecs >/dev/null ||
        echo "Building without libheif and libjxl. To try again: make clean" >&2
}

options="$PWD $preset $libtorch $werror $(pkg-config --modversion check 2>/dev/null || true)"
options="$options $(cksum <scripts/torch.sh)" # which pins the codecs
if [ "$(cat "$folder/.options" 2>/dev/null)" != "$options" ]; then
    echo "Building in $folder, against the libtorch in $libtorch" >&2
    rm -f "$folder/.options" "$folder/CMakeCache.txt"
    fetch_missing_codecs
    configure
    fetch_missing_nvjpeg
    echo "$options" >"$folder/.options"
fi
# The shim takes longest and is one job, so more than this gain little.
jobs=$(nproc)
[ "$jobs" -le 8 ] || jobs=8
cd "$folder"
exec ninja -j "$jobs" "$@"
