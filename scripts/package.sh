#!/bin/sh
# usage: package.sh deb|tarball BUILD FOLDER [fast]
# Packs what is built in BUILD into FOLDER, and prints the file's path. `fast` barely compresses.
set -eu
kind=$1 build=$2 folder=$3 fast=${4:-}
debian=$(dirname "$0")/../deploy/debian
umask 022

version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$build/CMakeCache.txt")
[ ! -e "$build/libsaccade_cuda.so" ] || version=$version+cuda
mkdir -p "$folder"
stage=$(mktemp -d "$(realpath "$folder")/stage.XXXXXX")
trap 'rm -rf "$stage"' EXIT
trap 'exit 130' INT TERM

# stage_form FORM DESTDIR PREFIX
# CMake would write over the list by which a real installation is removed, and which root may own.
stage_form() {
    manifest=$build/install_manifest_carry-$1.txt status=0
    [ ! -e "$manifest" ] || mv "$manifest" "$manifest.kept"
    DESTDIR=$2 cmake --install "$build" --prefix "$3" --component "carry-$1" >&2 || status=$?
    rm -f "$manifest"
    [ ! -e "$manifest.kept" ] || mv "$manifest.kept" "$manifest"
    return $status
}

# dpkg-shlibdeps insists on the layout of a source package. It leaves out what the package carries.
# dependencies FILE...
dependencies() (
    cd "$stage"
    touch debian/control
    dpkg-shlibdeps -O --warnings=0 --ignore-missing-info -l"$root/usr/lib/saccade/torch" \
        "$@" >depends 2>warnings ||
        { cat warnings >&2 && exit 1; }
    sed -n 's/^shlibs:Depends=//p' depends
)

deb() {
    if ! command -v dpkg-shlibdeps >/dev/null; then
        echo "A .deb is made on Debian or Ubuntu, with dpkg-dev installed. Elsewhere, run make tarball." >&2
        exit 1
    fi
    root=$stage/debian/saccade
    architecture=$(dpkg --print-architecture)
    name=saccade_${version}_$architecture.deb
    stage_form libtorch "$root" /usr
    mkdir -p "$root/DEBIAN" "$root/etc/saccade" "$root/var/lib/saccade/models"
    find "$root/usr/share/saccade" -maxdepth 1 -name '*.env' -exec mv -t "$root/etc/saccade" {} +
    find "$root/usr/share" -path '*/man1/*' -exec gzip -9n {} +
    mv "$root/usr/share/doc/saccade/LICENSE" "$root/usr/share/doc/saccade/copyright"

    # FFmpeg brings 50 packages, and only video needs it.
    video=$root/usr/lib/saccade/libsaccade_video.so recommends=
    set -- "$root/usr/lib/saccade/saccade"
    for module in "$root"/usr/lib/saccade/*.so; do
        [ "$module" = "$video" ] || set -- "$@" "$module"
    done
    depends=$(dependencies "$@")
    [ ! -e "$video" ] || recommends=$(dependencies "$video")
    {
        echo "Package: saccade"
        echo "Version: $version"
        echo "Architecture: $architecture"
        echo "Maintainer: ${DEBFULLNAME:-$(id -un)} <${DEBEMAIL:-$(id -un)@localhost}>"
        echo "Installed-Size: $(du -sk --apparent-size "$root" | cut -f1)"
        echo "Depends: $depends"
        [ -z "$recommends" ] || echo "Recommends: $recommends"
        cat "$debian/control"
    } >"$root/DEBIAN/control"
    install -m 755 "$debian/postinst" "$debian/prerm" "$debian/postrm" "$root/DEBIAN"
    (cd "$root" && find etc -type f -printf '/%p\n' >DEBIAN/conffiles &&
        find usr -type f -exec md5sum {} + >DEBIAN/md5sums)
    level=12
    [ -z "$fast" ] || level=1
    dpkg-deb --root-owner-group -Zzstd -z$level --build "$root" "$stage/$name" >/dev/null
}

# It runs anywhere. Only the units name a place: /opt/saccade, or for a user a link in ~/.local/bin.
tarball() {
    top=saccade-$version-linux-$(uname -m)
    name=$top.tar
    [ -n "$fast" ] || name=$name.gz
    stage_form all "$stage" /opt/saccade
    mv "$stage/opt/saccade" "$stage/$top"
    find "$stage/$top/share" -path '*/systemd/user/*' -exec sed -i 's,/opt/saccade/,%h/.local/,' {} +
    head -n 1 "$stage/$top/share/doc/saccade/carried.txt" >&2
    tar --create --auto-compress --sort=name --owner=0 --group=0 --numeric-owner \
        --file "$stage/$name" --directory "$stage" "$top"
}

case $kind in
deb) deb ;;
tarball) tarball ;;
*)
    echo "usage: package.sh deb|tarball BUILD FOLDER [fast]" >&2
    exit 2
    ;;
esac
mv "$stage/$name" "$folder"
echo "$folder/$name"
