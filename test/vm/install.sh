#!/bin/bash
# Prepares a Debian machine for the virtual-machine tests. Run it as root, after
# `apt-get update`. A second run does nothing unless this script has changed.
#
# Only the emulator and the tools to build its boot files are installed. The kernel and
# the guest's daemons are unpacked into a directory, so no service starts and the
# machine's own boot set-up is left alone.
set -euo pipefail

dir=${BERTH_VM_DIR:-/opt/berth-vm}
host_packages=(qemu-system-x86 busybox-static kmod cpio xz-utils)
guest_packages=(nfs-kernel-server rpcbind autofs nftables)
boot_modules=(virtio_pci 9pnet_virtio 9p overlay)

stamp=$(sha256sum <"$0")
if [ "$(cat "$dir/stamp" 2>/dev/null)" = "$stamp" ] && dpkg -s "${host_packages[@]}" &>/dev/null; then
	exit 0
fi
if [ ! -e "$dir/stamp" ] && [ -n "$(ls -A "$dir" 2>/dev/null)" ]; then
	echo "$dir holds something else: set BERTH_VM_DIR to a new directory" >&2
	exit 1
fi

export DEBIAN_FRONTEND=noninteractive
apt-get install -qq -y --no-install-recommends "${host_packages[@]}" >/dev/null

mkdir -p "$(dirname "$dir")"
work=$(mktemp -d "$dir.XXXXXX")
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
cd "$work"

# The guest sees this machine's files under root/, so only what they lack is fetched.
mkdir -p debs/partial root/usr/{bin,sbin,lib} new
apt-get install -qq -y --no-install-recommends --download-only -o APT::Sandbox::User=root \
	-o Dir::Cache::archives="$work/debs" "${guest_packages[@]}"
kernel=$(apt-cache depends linux-image-amd64 | awk '$1 == "Depends:" { print $2 }')
(cd debs && apt-get download -qq -o APT::Sandbox::User=root "$kernel")
version=${kernel#linux-image-}

# A real /lib or /sbin in the upper layer would hide the machine's links into /usr.
ln -s usr/bin usr/sbin usr/lib root/
for deb in debs/*.deb; do
	dpkg-deb --fsys-tarfile "$deb" | tar -x -C root --keep-directory-symlink \
		--exclude='*/kernel/drivers/'{gpu,media,net/wireless,net/ethernet,scsi,infiniband,usb} --exclude='*/kernel/sound'
done
depmod -b root "$version"

# Unpacking the kernel is several seconds of each boot under emulation, so it is done here.
image=root/boot/vmlinuz-$version
offset=$(LC_ALL=C grep -aboP '\xfd7zXZ\x00' "$image" | awk -F: 'NR == 1 { print $1 }')
xz -dc --single-stream < <(tail -c "+$((offset + 1))" "$image") >new/vmlinux

# The first stage of the boot only reaches the share that holds the second.
mkdir -p initrd/{bin,modules,job}
cp /bin/busybox initrd/bin/
modprobe -d root -S "$version" --all --show-depends "${boot_modules[@]}" |
	awk '$1 == "insmod" && !seen[$2]++ { printf "%s initrd/modules/%02d.ko\n", $2, ++n }' | xargs -n2 cp
cat >initrd/init <<'INIT'
#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in /modules/*.ko; do insmod "$module"; done
mount -t 9p -o ro,trans=virtio job /job
exec sh /job/boot.sh
INIT
chmod +x initrd/init
(cd initrd && find . | cpio --quiet -o -H newc) >new/initrd

mv root new/
echo "$stamp" >new/stamp
rm -rf "$dir"
mv new "$dir"
echo "Linux $version is ready in $dir"
