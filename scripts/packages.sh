#!/bin/sh
# usage: packages.sh GROUP...
# Installs the system packages that are missing from each group: build, python, test, offline,
# neon, fuzz, lint, cache, clients, browser, r, deploy or bench.
# For test, it also puts promtool in .deps/bin, and for bench, nginx.
set -eu

missing=
elsewhere=
tools=$(dirname "$0")/../.deps/bin
lacks_promtool=
lacks_nginx=

# need DEBIAN_PACKAGE NAME_ELSEWHERE TEST...
need() {
    package=$1 name=$2
    shift 2
    if ! "$@" >/dev/null 2>&1; then
        missing="$missing $package"
        elsewhere="$elsewhere, $name"
    fi
}

has_llhttp() {
    pkg-config --exists libllhttp || [ -f /usr/share/llhttp/llhttp.c ]
}

has_header() {
    echo "#include <$1>" | "${CC:-cc}" -E -
}

is_debian() {
    grep -qsE '^ID(_LIKE)?=.*(debian|ubuntu)' /etc/os-release
}

has_certificates() {
    [ -s /etc/ssl/certs/ca-certificates.crt ] || [ -d /etc/pki ] || [ -s /etc/ssl/ca-bundle.pem ]
}

has_font() {
    find /usr/share/fonts -name "$1" | grep .
}

has_r_package() {
    Rscript -e "quit(status = !nzchar(system.file(package = '$1')))"
}

is_installed() {
    [ "$(dpkg-query --show --showformat '${db:Status-Status}' "$1")" = installed ]
}

for group in "$@"; do
    case $group in
    build)
        need gcc "a C compiler" command -v "${CC:-cc}"
        need g++ "a C++20 compiler" command -v "${CXX:-c++}"
        need cmake cmake command -v cmake
        need ninja-build ninja command -v ninja
        need pkg-config pkg-config command -v pkg-config
        need libuv1-dev libuv pkg-config --exists libuv
        need LLHTTP llhttp has_llhttp
        need libssl-dev "OpenSSL 3" pkg-config --exists 'libssl >= 3'
        need libnghttp2-dev nghttp2 pkg-config --exists libnghttp2
        need libcjson-dev cJSON pkg-config --exists libcjson
        need libjpeg-dev libjpeg-turbo pkg-config --exists libjpeg
        need libpng-dev libpng pkg-config --exists libpng
        need libwebp-dev libwebp pkg-config --exists libwebpdemux
        need libtiff-dev libtiff pkg-config --exists libtiff-4
        need libgif-dev giflib has_header gif_lib.h
        need libavif-dev libavif pkg-config --exists libavif
        need libopenjp2-7-dev OpenJPEG pkg-config --exists libopenjp2
        need libavformat-dev "FFmpeg's libavformat" pkg-config --exists libavformat
        need libswscale-dev "FFmpeg's libswscale" pkg-config --exists libswscale
        need zlib1g-dev zlib pkg-config --exists zlib
        need libdeflate-dev libdeflate pkg-config --exists libdeflate
        need libxxhash-dev xxHash pkg-config --exists libxxhash
        need libprotobuf-c-dev protobuf-c pkg-config --exists libprotobuf-c
        need protobuf-c-compiler "protobuf-c's compiler" command -v protoc-c
        need libonnx-dev "ONNX (for onnx/onnx.proto)" ls /usr/include/onnx/onnx.proto
        ;;
    python)
        need python3-venv "Python 3.10 or later (with venv)" python3 -c 'import ensurepip, venv'
        need ca-certificates ca-certificates has_certificates
        ;;
    test)
        need check Check pkg-config --exists check
        need curl curl command -v curl
        need openssl "the openssl command" command -v openssl
        need ffmpeg ffmpeg command -v ffmpeg
        need git git command -v git
        if is_debian && ! command -v promtool >/dev/null && [ ! -x "$tools/promtool" ]; then
            lacks_promtool=yes
        fi
        ;;
    neon)
        need gcc-aarch64-linux-gnu "a C compiler for AArch64" command -v aarch64-linux-gnu-gcc
        need libc6-dev-arm64-cross "its C library" ls /usr/aarch64-linux-gnu/lib/libc.a
        need qemu-user QEMU command -v qemu-aarch64
        ;;
    offline) need iproute2 iproute2 command -v ip ;;
    fuzz)
        need clang-14 "clang 14" command -v clang-14
        need libclang-rt-14-dev "LLVM 14's libFuzzer" ls /usr/lib/llvm-14/lib/clang/14*/lib/linux/libclang_rt.fuzzer*
        ;;
    lint)
        need clang-format-14 "clang-format 14" command -v clang-format-14
        need clang-tidy-14 "clang-tidy 14" command -v clang-tidy-14
        need libomp-14-dev "LLVM 14's OpenMP headers" ls /usr/lib/llvm-14/lib/libomp.so
        need shellcheck ShellCheck command -v shellcheck
        ;;
    cache) need ccache ccache command -v ccache ;;
    clients) need curl curl command -v curl ;;
    browser)
        need chromium-headless-shell "Chromium's headless shell" command -v chromium-headless-shell
        need fonts-dejavu-core "the DejaVu fonts" has_font DejaVuSans.ttf
        ;;
    r)
        need r-base-core R command -v Rscript
        for library in httr2 jsonlite jpeg png; do
            need "r-cran-$library" "R's $library" has_r_package "$library"
        done
        ;;
    bench)
        need wrk wrk command -v wrk
        need nghttp2-client "nghttp2's h2load" command -v h2load
        need default-jre-headless "Java 17 or later" command -v java
        if ! is_debian; then
            need nginx nginx command -v nginx
        elif ! command -v nginx >/dev/null && [ ! -x "$tools/nginx" ]; then
            lacks_nginx=yes
        fi
        ;;
    deploy)
        listed=$(sed 's/#.*//' "$(dirname "$0")"/../tests/deploy/packages/*.txt | sort -u)
        for each in $listed; do
            need "$each" "Debian's $each" is_installed "$each"
        done
        ;;
    *)
        echo "packages.sh: there is no group $group" >&2
        exit 2
        ;;
    esac
done
[ -n "$missing$lacks_promtool$lacks_nginx" ] || exit 0

if ! is_debian; then
    echo "Install these, with their development headers, and run make again: ${elsewhere#, }." >&2
    exit 1
fi

as_root=
[ "$(id -u)" = 0 ] || as_root=sudo
apt_get() {
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Dpkg::Use-Pty=0 "$@" >/dev/null
}

# Debian 12 and Ubuntu 24.04 have llhttp only as sources, in node-llhttp.
package_names() {
    llhttp=node-llhttp
    if apt-cache show libllhttp-dev >/dev/null 2>&1; then llhttp=libllhttp-dev; fi
    echo "$missing" | sed "s/LLHTTP/$llhttp/"
}

install_missing() {
    if [ -n "$as_root" ] && ! command -v sudo >/dev/null; then
        echo "Have an administrator run this, then run make again: apt-get install$(package_names)" >&2
        exit 1
    fi
    echo "Installing with apt-get:$(package_names)" >&2
    apt_get update
    # shellcheck disable=SC2046 # one word for each package
    apt_get install -y --no-install-recommends $(package_names)
}

# unpack PACKAGE PROGRAM. Installing the package would start a server.
unpack() {
    (cd "$scratch" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$1") &&
        dpkg-deb --fsys-tarfile "$scratch/$1"_*.deb | tar -xC "$scratch" ".$2" &&
        mkdir -p "$tools" && mv "$scratch$2" "$tools"
}

# Later releases have it apart.
unpack_promtool() {
    package=prometheus
    if apt-cache show promtool 2>/dev/null | grep -q .; then package=promtool; fi
    unpack "$package" /usr/bin/promtool
}

[ -z "$missing" ] || install_missing
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
if [ -n "$lacks_promtool" ]; then
    echo "Unpacking promtool into .deps/bin" >&2
    unpack_promtool 2>/dev/null || { apt_get update && unpack_promtool; } ||
        echo "promtool cannot be fetched, so the tests that need it will skip, or fail in CI" >&2
fi
if [ -n "$lacks_nginx" ]; then
    echo "Unpacking nginx into .deps/bin" >&2
    unpack nginx /usr/sbin/nginx 2>/dev/null || { apt_get update && unpack nginx /usr/sbin/nginx; }
fi
