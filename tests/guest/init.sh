#!/bin/busybox sh
# The guest's first stage: lays memory over the shared root, and moves into it.
set -e
/bin/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done

share() {
    mkdir "/$1"
    mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 "$1" "/$1"
}
share host
lower=/host
if [ -e /job/image.tar ]; then
    share engine
    lower=/engine:/host
fi
mkdir /memory /new
mount -t tmpfs memory /memory
mkdir -m 755 /memory/upper /memory/work
mount -t overlay -o "lowerdir=$lower,upperdir=/memory/upper,workdir=/memory/work" root /new

mount -t proc proc /new/proc
mount -t sysfs sysfs /new/sys
mount -t cgroup2 cgroup2 /new/sys/fs/cgroup
mount -t devtmpfs devtmpfs /new/dev
mkdir /new/dev/pts /new/dev/shm
mount -t devpts devpts /new/dev/pts
mount -t tmpfs shm /new/dev/shm
mount -t tmpfs -o mode=755 run /new/run
ln -s /proc/self/fd /new/dev/fd
ln -s fd/0 /new/dev/stdin
ln -s fd/1 /new/dev/stdout
ln -s fd/2 /new/dev/stderr
ip link set lo up
cp -r /job /new/run/job
exec switch_root /new /bin/bash /run/job/boot.sh
