# The guest's first process, under busybox. It builds a root from the host's files,
# runs /job/command.sh there and powers off. The serial ports carry the kernel's log,
# the command's output and its exit status, in that order.
set -e

mkdir -p /host /guest /changes /root.new
for share in host guest; do
	mount -t 9p -o ro,trans=virtio,version=9p2000.L,msize=512000,cache=loose $share /$share
done
mount -t tmpfs -o mode=755 changes /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/guest:/host,upperdir=/changes/upper,workdir=/changes/work root /root.new

cd /root.new
mount -t proc proc proc
mount -t sysfs sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
echo '+cpu +cpuset +io +memory +pids' >sys/fs/cgroup/cgroup.subtree_control
mount -t devtmpfs devtmpfs dev
mkdir -p dev/pts dev/shm scratch
mount -t devpts -o ptmxmode=666 devpts dev/pts
mount -t tmpfs shm dev/shm
mount -t tmpfs -o mode=755 run run
mount -t tmpfs -o size=75% scratch scratch
ip link set lo up
hostname berth-vm
printf '127.0.0.1 localhost berth-vm\n' >etc/hosts

# What udev would provide: opening one of these nodes loads its module.
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr
mknod -m 660 dev/loop-control c 10 237
mknod -m 666 dev/fuse c 10 229
mknod -m 644 dev/autofs c 10 235

# The account that rpcbind's package would have added.
grep -q '^_rpc:' etc/passwd || echo '_rpc:x:64999:65534::/run/rpcbind:/usr/sbin/nologin' >>etc/passwd

cp /job/command.sh /bin/busybox run/
# Setting a port's mode waits until all that was written to it has been sent.
exec switch_root . /run/busybox sh -c '
	/run/busybox stty -F /dev/ttyS1 raw
	/run/busybox setsid /bin/sh /run/command.sh </dev/null >/dev/ttyS1 2>&1
	echo $? >/dev/ttyS2
	/run/busybox stty -F /dev/ttyS1 raw
	/run/busybox poweroff -n -f'
