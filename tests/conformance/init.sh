#!/bin/busybox sh
# shellcheck shell=sh
# The guest's first process, given the sensors to try. Results leave by the console.
/bin/busybox --install -s /bin
export PATH=/bin HOME=/tmp
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mount -t tmpfs tmp /tmp
ip link set lo up
insmod /overlay.ko
for sensor in "$@"; do
    echo "@sensor $sensor"
    sh /driver.sh /bin/observer /bin/cases "$sensor" "/tmp/$sensor" 2>&1
done | gzip | base64 >/results
# The kernel must not print into the middle of a line.
dmesg -n 1
echo
sed 's/^/result /' /results
# Changing a setting waits until the console has sent everything.
stty -echo
poweroff -f
