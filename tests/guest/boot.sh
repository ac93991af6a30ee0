# The guest's second stage: runs the command. Output goes to ttyS1, the status to ttyS2.
set -e
source /run/job/settings

# Starts a server and waits for its socket.
serve() {
    PATH=/usr/sbin:/usr/bin "${@:2}" &>"/run/$2.log" &
    until [ -S "$1" ]; do
        kill -0 $! || { cat "/run/$2.log"; exit 1; }
        sleep 1
    done
}

start_docker() {
    # An overlay cannot hold the upper layer of another.
    mkdir -p /var/lib/docker
    mount -t tmpfs docker /var/lib/docker
    # Started by the engine, containerd gets too little time on a busy machine.
    serve /run/containerd/containerd.sock containerd
    serve /run/docker.sock dockerd --bridge=none --iptables=false \
        --containerd=/run/containerd/containerd.sock
    docker import /run/job/image.tar "$OBSERVER_DOCKER_IMAGE"
}
if [ -e /run/job/image.tar ]; then start_docker; fi

exec 3>/dev/ttyS1 4>/dev/ttyS2
stty raw 115200 <&3
# Through a pipe, so that programs do not take the port for a terminal.
exec 5> >(cat >&3)
copier=$!
status=0
"$@" </dev/null >&5 2>&1 3>&- 4>&- 5>&- || status=$?
exec 5>&-
# A process that the command left behind may hold the pipe open for ever.
timeout 10 tail --pid=$copier -s 0.1 -f /dev/null || true
echo $status >&4
# Setting a port waits until its output is sent.
stty raw <&3
stty raw <&4
busybox reboot -f
