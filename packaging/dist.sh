#!/bin/sh
# Builds a static berth, and packs it as a tarball and a .deb. `make dist` runs it.
# Usage, from the top of a clone: packaging/dist.sh DIRECTORY LINKER-FLAGS
set -eu
umask 022

glibc=$(getconf GNU_LIBC_VERSION)
if dpkg --compare-versions "${glibc#glibc }" lt 2.34; then
	echo "A static berth needs glibc 2.34 or later, which finds users and hosts without plugins; this is $glibc." >&2
	exit 1
fi

mkdir -p "$1"
out=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Only the link differs from an ordinary build, so the two share their compiled packages.
# The linker warns of glibc's plugins, which nss.c rules out.
"$(go env CC)" -c -o "$work/nss.o" packaging/static/nss.c
if ! go build -ldflags "$2 -s -w -linkmode external -extldflags '-static $work/nss.o'" -o "$work/berth" ./cmd/berth 2>"$work/log"; then
	cat "$work/log" >&2
	exit 1
fi
version=$("$work/berth" version | sed -n 's/^Berth v//p')

name=berth_${version}_linux_$(go env GOARCH)
mkdir "$work/$name"
ln "$work/berth" "$work/$name"
cp -r packaging/berth.service packaging/agent.hcl LICENSE README.md CONTRIBUTING.md docs examples "$work/$name"
find "$work/$name" -name '*.go' -delete
chmod -R u=rwX,go=rX "$work/$name"

root=$work/deb
mkdir -p "$root/DEBIAN" "$root/usr/bin" "$root/usr/share/berth" "$root/usr/share/doc/berth"
ln "$work/berth" "$root/usr/bin"
cp -r "$work/$name/examples" "$work/$name/docs" "$work/$name/LICENSE" "$work/$name/"*.md "$root/usr/share/berth"
install -m 644 LICENSE "$root/usr/share/doc/berth/copyright"
install -D -m 644 packaging/berth.service "$root/usr/lib/systemd/system/berth.service"
install -d -m 700 "$root/etc/berth"
install -m 600 packaging/agent.hcl "$root/etc/berth"
install -m 755 packaging/deb/postinst packaging/deb/prerm packaging/deb/postrm "$root/DEBIAN"
echo /etc/berth/agent.hcl >"$root/DEBIAN/conffiles"
architecture=$(dpkg --print-architecture)
sed "s/@VERSION@/$version/; s/@ARCHITECTURE@/$architecture/; s/@SIZE@/$(du -sk "$root" | cut -f1)/" packaging/deb/control >"$root/DEBIAN/control"

deb=berth_${version}_$architecture.deb
tar -C "$work" --owner=0 --group=0 --sort=name -czf "$out/$name.tar.gz" "$name" &
tarball=$!
dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$out/$deb" >/dev/null
wait "$tarball"
cd "$out"
sha256sum "$name.tar.gz" "$deb" | tee SHA256SUMS
