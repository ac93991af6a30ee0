#!/bin/busybox sh
# shellcheck shell=sh
# The first process of a guest whose clock counts instructions. It prints `count WAY WHAT NUMBER`.
/bin/busybox --install -s /bin
export PATH=/bin HOME=/tmp/home OBSERVER_SOCKET=/tmp/socket
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mount -t tmpfs tmp /tmp
dmesg -n 1
mkdir -p $HOME/src/app/a/b && cd $HOME/src/app && touch a/b/plain.txt

cat >/tmp/work <<'END'
for what in getppid:5000 read:5000 churn:2000 exec:200; do
    echo "count $1 ${what%:*} $(repeat ${what%:*} ${what#*:})"
done
END
# The daemon is stopped meanwhile, so that the work's clock shows the kernel side alone.
watch() { observer run --as-call -- sh -c "kill -STOP $daemon; sh /tmp/work $1; kill -CONT $daemon" 2>/dev/null; }
main_thread() { cut -d' ' -f1 /proc/$daemon/schedstat; }
open_session() {
    before=$(main_thread)
    observer run --as-call -- true 2>/dev/null
    echo $(($(main_thread) - before))
}

# The kernel has work of its own for a while after it boots.
sleep 20
sh /tmp/work untraced
for sensor in "$@"; do
    observer daemon --sensor "$sensor" --store "/tmp/$sensor" --ring-kib 16384 2>/dev/null &
    daemon=$!
    until observer status >/dev/null 2>&1; do sleep 1; done
    echo "count $sensor start $(main_thread)"
    open_session >/dev/null
    # An idle daemon lets go of its sensor.
    sleep 5
    detached=$(open_session)
    observer run --as-call -- sleep 1000 2>/dev/null &
    sleep 2
    echo "count $sensor attach $((detached - $(open_session)))"
    sh /tmp/work "beside-$sensor"
    watch "$sensor"
    killall sleep
    kill $daemon
    wait
done
stty -echo
poweroff -f
