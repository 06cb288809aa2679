#!/bin/sh
# usage: carry.sh none|nvjpeg|libtorch|all TORCH_LIB HOME DOC CODECS
# For cmake --install. Copies the libraries that the daemon and modules in HOME need: libtorch's into
# HOME/torch, and for `all` the others, but for glibc, into HOME/system. Their licences go into DOC.
# `nvjpeg` copies that library in place of libtorch's. CODECS is the folder of the codecs that make
# fetched, or empty. What the modules need from it always goes into HOME/system.
set -eu
carry=$1 torch_lib=$2 home=$3 doc=$4 codecs=$5
scripts=$(dirname "$0")
lists=$scripts/../deploy/carried
export LC_ALL=C
unset LD_PRELOAD
umask 022
tab=$(printf '\t')
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# glibc belongs to the machine, and so do the GPU driver's libraries.
never='/(ld-linux[^/]*|lib(c|m|mvec|dl|rt|pthread|util|resolv|cuda|nvidia-[^/]*)\.so[.0-9]*)$'
system='^(/usr)?/lib(64)?(/[^/]*-linux-gnu[^/]*)?/[^/]*$'

# The paths on standard input, all at once.
each() {
    tr '\n' '\0' | xargs -0 -r "$@"
}

opened() {
    sed '/^#/d; /^$/d' "$lists/opened.txt" | while read -r pattern; do
        for file in "$torch_lib"/$pattern; do
            [ ! -e "$file" ] || echo "$file"
        done
    done
}

# What the loader finds for the files on standard input. Each of those may lack what another brings.
linked() {
    each ldd | tee -a "$scratch/resolved" | sed -n 's/.* => \(.*\) (0x[0-9a-f]*)$/\1/p' | grep -vE "$never" | sort -u
}

# The loader lists a file under one name only, though libomp.so is also asked for as libgomp.so.1.
with_other_names() {
    tee "$scratch/found"
    each readelf --dynamic <"$scratch/found" | sed -n 's/.*(NEEDED).*\[\(.*\)\]$/\1/p' | sort -u |
        while read -r name; do
            [ ! -L "$torch_lib/$name" ] || echo "$torch_lib/$name"
        done
}

# Lines of NAME, REAL_PATH and the first name that the same file has, for the paths in a file.
identify() {
    each realpath <"$1" >"$scratch/real"
    paste "$1" "$scratch/real" | awk -F "$tab" -v OFS="$tab" '{ sub(".*/", "", $1) } seen[$1]++ { next }
        !first[$2] { first[$2] = $1 } { print $1, $2, first[$2] }'
}

is_cxx_runtime() {
    [ "$1" = libstdc++.so.6 ] || [ "$1" = libgcc_s.so.1 ]
}

# conda writes the folder's path into libheif, which would load whatever another machine has there.
forget_plugin_folder() {
    grep -abo '/[[:print:]]*/codecs/lib/libheif' "$1" | cut -d: -f1 | while read -r offset; do
        printf /dev/null/ | dd of="$1" bs=1 seek="$offset" conv=notrunc status=none
    done
}

# copy_into FOLDER LIST
copy_into() {
    mkdir -p "$home/$1"
    identify "$2" | while IFS=$tab read -r name real first; do
        target=$home/$1/$name
        if [ "$name" != "$first" ]; then
            ln -s "$first" "$target" # Two copies would be two OpenMP runtimes.
            continue
        fi
        if is_cxx_runtime "$name" && [ "$1" = system ] && [ -e "$home/torch/$name" ]; then
            ln -s "../torch/$name" "$target" # It is loaded first, and needs an older glibc.
            continue
        fi
        case $name in
        # These have 100 MB of symbols. Intel's and NVIDIA's licences allow no such change.
        libtorch*.so | libstdc++.so.*) strip --strip-unneeded -o "$target" "$real" ;;
        *) cp "$real" "$target" ;;
        esac
        [ "$real" = "${real#"${codecs:-none}"/lib/libheif}" ] || forget_plugin_folder "$target"
        chmod 644 "$target"
        printf '%s\t%s\n' "$1/$name" "$real" >>"$scratch/carried"
    done
}

# MKL and CUDA are not free software, so nothing under the GPL may be shipped in the same program.
replace_gpl_libraries() {
    mkdir -p "$home/system"
    sed -nE 's,.*/lib(x265|jbig)\.so\.([0-9]+).*,\1 &,p' | while read -r library path; do
        name=${path##*/}
        "${CC:-cc}" -shared -fPIC -s -DSOVERSION="${name##*.}" -Wl,-soname,"$name" \
            -o "$home/system/$name" "$lists/no_$library.c"
        chmod 644 "$home/system/$name"
    done
}

needs_libtorch='/libsaccade_(torch|cuda|torch_cuda|nvjpeg)\.so$'

carry_nvjpeg() {
    echo "$home/libsaccade_nvjpeg.so" | linked | grep '/libnvjpeg\.so' >"$scratch/torch"
    copy_into torch "$scratch/torch"
}

carry_libtorch() {
    opened >"$scratch/opened"
    grep -E "$needs_libtorch" "$scratch/ours" | cat - "$scratch/opened" | linked >"$scratch/for-torch"
    if ! grep -q '/libtorch_cpu\.so$' "$scratch/for-torch"; then
        echo "The libtorch in $torch_lib has gone since saccade was built. Run make again." >&2
        exit 1
    fi
    grep -vE "$system" "$scratch/for-torch" | cat - "$scratch/opened" | with_other_names >"$scratch/torch"
    copy_into torch "$scratch/torch"
}

# Of the paths on standard input, those that are in the codecs' folder.
fetched() {
    awk -v folder="$codecs/" 'folder != "/" && index($0, folder) == 1'
}

without_gpl() {
    grep -vE '/lib(x265|jbig)\.so' || true
}

carry_codecs() {
    linked <"$scratch/others" | fetched >"$scratch/fetched"
    replace_gpl_libraries <"$scratch/fetched"
    without_gpl <"$scratch/fetched" | while read -r path; do
        # libtorch's own C++ runtime is loaded first, wherever it is.
        if ! is_cxx_runtime "${path##*/}" || [ ! -e "$torch_lib/${path##*/}" ]; then echo "$path"; fi
    done >"$scratch/system"
    copy_into system "$scratch/system"
}

carry_the_rest() {
    # The replacements are on the run path, so the second look finds nothing that only x265 needs.
    linked <"$scratch/others" | replace_gpl_libraries
    linked <"$scratch/others" | without_gpl >"$scratch/rest"
    {
        fetched <"$scratch/rest" # first, so that theirs is the libaom that serves libavif too
        cat "$scratch/rest"
        grep -E "$system" "$scratch/for-torch" || true
    } >"$scratch/system"
    copy_into system "$scratch/system"
}

touch "$scratch/carried"
find "$home" -maxdepth 1 -type f \( -name saccade -o -name 'libsaccade_*.so' \) >"$scratch/ours"
# Distributions build FFmpeg under the GPL, so the video module always uses the machine's own.
grep -vE "$needs_libtorch|/libsaccade_video\.so$" "$scratch/ours" >"$scratch/others"
case $carry in
nvjpeg) carry_nvjpeg ;;
libtorch | all) carry_libtorch ;;
esac
if [ "$carry" = all ]; then
    carry_the_rest
elif [ -n "$codecs" ]; then
    carry_codecs
fi

sed -n 's,^\t\(.*\) => not found$,/\1,p' "$scratch/resolved" | grep -vE "$never" | sort -u |
    while read -r name; do
        [ -e "$home/torch$name" ] || echo "${name#/} is needed but was not found, so it is not carried." >&2
    done

"$scripts/licences.sh" "$torch_lib" "$doc/carried" <"$scratch/carried" >"$scratch/sources"
glibc=$(find "$home" -type f | each readelf --version-info | grep -o 'Name: GLIBC_[0-9.]*' |
    cut -d_ -f2 | sort -V | tail -n 1)
{
    echo "This installation needs glibc $glibc or later."
    echo "It carries these libraries in lib/saccade. Each package's licence is in carried/."
    echo
    sort "$scratch/sources"
} >"$doc/carried.txt"
