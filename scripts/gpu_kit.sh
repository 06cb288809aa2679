#!/bin/sh
# usage: gpu_kit.sh
# Fills gpu-kit/ with all that make gpu-check needs on an offline node, besides PyTorch, NumPy, CMake
# and the compilers: this machine's C libraries, nvJPEG, and wheels for the tests. The optional
# decoders (cmake/Codecs.cmake) need too many libraries, so a build from the kit refuses their formats.
set -eu
cd "$(dirname "$0")/.."
limit_mb=40
kit=gpu-kit.partial

scripts/packages.sh build python
rm -rf gpu-kit $kit
mkdir -p $kit/include $kit/lib $kit/wheels

# add PACKAGE LIBRARY HEADER...
add() {
    # The compiler is asked, since Debian 12's libdeflate.pc names the wrong folder.
    package=$1 library=$(realpath -e "$("${CC:-cc}" -print-file-name="lib$2.so")")
    soname=$(readelf -d "$library" | sed -n 's/.*soname: \[\(.*\)\]/\1/p')
    cp "$library" "$kit/lib/$soname"
    shift 2
    for header in "$@"; do
        cp -RL "$(pkg-config --variable=includedir "$package")/$header" $kit/include
    done
}
add libuv uv uv.h uv
add libnghttp2 nghttp2 nghttp2
add libcrypto crypto
add libssl ssl openssl
add libcjson cjson cjson/cJSON.h
add libjpeg jpeg jpeglib.h jerror.h jmorecfg.h
# Debian keeps these in a folder for the architecture.
for header in jconfig.h openssl/opensslconf.h openssl/configuration.h; do
    cp "$(echo "#include <$header>" | "${CC:-cc}" -M -E - | grep -o "[^ ]*/$header")" "$kit/include/$header"
done
add libpng png16 png.h pngconf.h pnglibconf.h
add zlib z zlib.h zconf.h
add libdeflate deflate libdeflate.h
add libxxhash xxhash xxhash.h
add libprotobuf-c protobuf-c protobuf-c
mkdir $kit/protobuf
protoc-c --proto_path=/usr/include/onnx --c_out=$kit/protobuf onnx.proto
protoc-c --proto_path=proto/grpc --c_out=$kit/protobuf inference.proto health.proto
if pkg-config --exists libllhttp; then
    add libllhttp llhttp llhttp.h
else
    cp -RL /usr/share/llhttp $kit/llhttp
    cp -L /usr/share/include/llhttp/llhttp.h $kit/include
fi

# For a node whose toolkit lacks it.
nvjpeg=$(scripts/torch.sh nvjpeg)
cp -R "$nvjpeg"/nvidia/* $kit/nvjpeg
cp "$nvjpeg"/*.dist-info/licenses/* $kit/nvjpeg

wanted=$(grep -oE '^(pillow|pytest|pytest-xdist)==[^ ]*' tests/requirements.txt)
echo "Downloading with pip into gpu-kit/wheels:" "$(echo "$wanted" | xargs)"
python3 -m venv $kit/venv
for version in 3.11 3.12 3.13; do
    # shellcheck disable=SC2086 # one word for each package
    $kit/venv/bin/pip download --quiet --disable-pip-version-check --only-binary=:all: \
        --python-version $version --dest $kit/wheels $wanted
done
rm -rf $kit/venv

size_mb=$(du -sm --apparent-size $kit | cut -f1)
if [ "$size_mb" -ge $limit_mb ]; then
    echo "gpu_kit.sh: the kit takes $size_mb MB, and must stay under $limit_mb" >&2
    exit 1
fi
mv $kit gpu-kit
echo "gpu-kit/ is ready, at $size_mb MB. Copy it to the GPU node inside this checkout."
