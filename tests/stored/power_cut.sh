#!/bin/busybox sh
# shellcheck shell=sh
# The guest's first process. It prints the id of each session that was acknowledged, and then waits
# to be killed. Each of two daemons has a disk of its own.
/bin/busybox --install -s /bin
export PATH=/bin HOME=/home
set -e
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
dmesg -n 1

start() {
    mkdir "/$1"
    for controller in /sys/class/nvme/*; do
        if grep -q "$1" "$controller/serial"; then disk=/dev/${controller##*/}n1; fi
    done
    until [ -b "$disk" ]; do sleep 0.1; done
    # With this interval the file system saves nothing in time by itself.
    mount -t ext4 -o commit=300 "$disk" "/$1"
    export OBSERVER_SOCKET="/run/$1"
    observer daemon --store "/$1/store" --sensor tracepoint --ring-kib 1024 &
    until [ -S "$OBSERVER_SOCKET" ]; do kill -0 $! && sleep 0.2; done
}

attach() {
    sleep 600 &
    echo "session $1 $(OBSERVER_SOCKET="/run/$2" observer attach $! | grep -o 'session [a-z0-9]*')"
}

start stalled
start sound
mkdir -p /home/app/.git
cd /home/app
touch old
echo 'rm old' > tidy.sh
observer run --as-call -- sh tidy.sh
echo "session ended $(observer show | grep -o -m 1 '[a-z0-9]*\.f1')"
attach open sound
sleep 2
fsfreeze --freeze /stalled
attach unwritten stalled
attach young sound
echo "cut the power"
sleep 600
