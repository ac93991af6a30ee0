#!/bin/sh
# Usage: driver.sh OBSERVER CASES SENSOR FOLDER
# Runs every case through one daemon, in the new FOLDER, and prints what check.py reads.
# The SENSOR `default` leaves the choice to the daemon.
# It needs root, a loopback of its own, and no more than busybox.
set -eu
observer=$1 cases=$2 sensor=$3 top=$4
umask 022
mkdir "$top" && cd "$top"
cp "$cases" other
export OBSERVER_SOCKET="$top/socket" HOME="$top/home"
echo "@top $top"

deep=d
for _ in $(seq 99); do deep=$deep/d; done
mkdir -p layout/out/in layout/ws/.git layout/ws/dir/sub layout/ws/sticky "layout/ws/$deep"
(
    cd layout/ws
    for file in a b c dir/a dir/b dir/e dir/sub/a sticky/a ../out/in/a; do echo old >$file; done
    touch .env .environment dir/credentials
    ln -s .env alias
    chmod 1777 sticky
    ln -s ../out/in link
    ln -s ../out/in/a last
)

mkdir -p home/.ssh/work home/.aws home/.azure
(
    cd home
    touch .ssh/key .ssh/key.pub .ssh/work/key .aws/credentials
    touch .azure/msal_token_cache.with.a.name.too.long.to.lie.in.its.dentry
)

if [ "$sensor" = default ]; then set --; else set -- --sensor "$sensor"; fi
# As in a container, where other code of the sensor is live.
unshare -pf --mount-proc "$observer" run "$@" --store "$top/nested" --as-call --fail-on low -- true >log 2>&1 ||
    { echo @daemon; cat log; exit 1; }
"$observer" daemon "$@" --store "$top/store" --socket "$OBSERVER_SOCKET" >log 2>&1 &
daemon=$!
trap 'exec 3>&-; kill $daemon 2>/dev/null && wait $daemon; echo @daemon; cat "$top/log"' EXIT
until [ -S socket ] && "$observer" sessions >/dev/null 2>&1; do
    kill -0 $daemon 2>/dev/null || exit 1
    sleep 0.2
done

# An idle daemon lets go of its sensor, which takes seconds. This session lasts until the end.
mkfifo hold
"$observer" run --as-call -- sh -c ': >held; read -r _' <hold >>log 2>&1 &
holder=$!
exec 3>hold
until [ -e held ]; do
    kill -0 $holder 2>/dev/null || exit 1
    sleep 0.2
done

for name in $("$cases"); do
    echo "@case $name"
    cp -a layout "$top/$name"
    cd "$top/$name/ws"
    [ "$name" != pid_reuse_outside ] || "$cases" outsider &
    [ "$name" != signals ] || "$top/other" bystander &
    "$observer" run --as-call -- "$cases" "$name" >../log 2>&1 || cat ../log
    "$observer" export 2>&1 || true
    cd "$top"
done
