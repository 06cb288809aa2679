#!/bin/sh
# usage: licences.sh TORCH_LIB FOLDER <LIBRARIES
# For carry.sh. Each line of LIBRARIES is a name, a tab and a real path. Copies the licence of the
# conda, Python or Debian package that has the file into FOLDER, and prints the name and the package.
set -eu
torch_lib=$1 folder=$2
common=/usr/share/common-licenses
tab=$(printf '\t')

# Each of these sets `package`, or fails, and then copies what it finds if no other library has.
is_new() {
    into=$folder/${package%% *}
    [ ! -d "$into" ] && mkdir -p "$into"
}

from_conda() {
    conda=${1%/lib/*}
    record=$(grep -slF "\"${1#"$conda"/}\"" "$conda"/conda-meta/*.json | head -n 1)
    [ -n "$record" ] || return 1
    package="$(basename "$record" .json | sed -E 's/-([^-]*)-[^-]*$/ \1/') (conda)"
    is_new || return 0
    # Most are not installed, and stay where the package was unpacked.
    unpacked=$(sed -n 's/.*"extracted_package_dir": *"\([^"]*\)".*/\1/p' "$record")
    [ ! -d "$unpacked/info/licenses" ] || cp -RL "$unpacked/info/licenses/." "$into"
    grep -o '"share/licenses/[^"]*"' "$record" | tr -d '"' | sort -u | while read -r file; do
        cp "$conda/$file" "$into"
    done
    ! grep -q '"license": *"GPL-3' "$record" || [ ! -f $common/GPL-3 ] || cp $common/GPL-3 "$into"
}

from_python() {
    case $1 in
    */nvidia/*) site=${1%/nvidia/*} ;; # An nvJPEG that make fetched is not beside torch.
    *) site=${torch_lib%/*/*} ;;
    esac
    record=$(grep -slF "${1#"$site"/}," "$site"/*.dist-info/RECORD | head -n 1)
    [ -n "$record" ] || return 1
    package="$(basename "${record%/*}" .dist-info | tr - ' ') (PyPI)"
    is_new || return 0
    find "${record%/*}" -mindepth 1 -maxdepth 1 \( -iname 'licen[cs]e*' -o -iname 'notice*' \) \
        -exec cp -RL -t "$into" {} +
    # cuSPARSELt keeps its licence beside its lib/.
    [ ! -f "${1%/*}/../LICENSE.txt" ] || cp "${1%/*}/../LICENSE.txt" "$into"
}

# Debian 12 lists some files under /lib, which is a link into /usr.
from_debian() {
    owner=$(grep -slxF -e "$1" -e "${1#/usr}" /var/lib/dpkg/info/*.list | head -n 1)
    [ -n "$owner" ] || return 1
    owner=$(basename "$owner" .list)
    # shellcheck disable=SC2016 # dpkg expands these
    package=$(dpkg-query --show --showformat '${Package} ${Version} (apt-get source ${source:Package})' "$owner")
    is_new || return 0
    cp "/usr/share/doc/${owner%:*}/copyright" "$into" || return 0
    grep -o "$common/[A-Za-z0-9.-]*[A-Za-z0-9]" "$into/copyright" | sort -u | while read -r file; do
        [ ! -f "$file" ] || cp "$file" "$into"
    done
}

from_anywhere() {
    from_conda "$1" || from_python "$1" || from_debian "$1"
}

mkdir -p "$folder"
while IFS=$tab read -r name real; do
    from_anywhere "$real" || package="unknown origin" into=
    [ -n "$into" ] && [ -n "$(ls "$into")" ] ||
        echo "No licence was found for $real. Add it to $folder before you pass this on." >&2
    printf '%-56s %s\n' "$name" "$package"
done

# These are compiled into the daemon.
for header in /usr/share/llhttp/llhttp.c /usr/include/xxhash.h; do
    if from_debian $header; then printf '%-56s %s\n' "saccade" "$package"; fi
done
chmod -R u=rwX,go=rX "$folder"
find "$folder" -type f -exec chmod 644 {} +
