/* One function for each awkward route to an effect. `cases NAME` runs one, in a folder that
 * driver.sh has laid out, and fails unless the kernel answers as planned. `cases` lists them.
 * Link it statically: that also keeps its strings within reach of a 32-bit call. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/openat2.h>
#include <linux/sched.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define OK(call) ({ long got = (call); if (got < 0) err(1, "%s", #call); got; })
#define FAILS(code, call) if ((call) >= 0 || errno != code) err(1, "%s: not %s", #call, #code)
#define TEXT(...) ({ char *text; OK(asprintf(&text, __VA_ARGS__)); text; })
#define CREATE (O_WRONLY | O_CREAT)

static struct { const char *name; void (*run)(void); } cases[64];
static int known;
#define CASE(id) CASE_IF(1, id)
#define CASE_IF(condition, id) \
    static void id(void); \
    __attribute__((constructor)) static void add_##id(void) { \
        if (condition) cases[known].name = #id, cases[known++].run = id; \
    } \
    static void id(void)

static int reading(const char *path) { return OK(open(path, O_RDONLY)); }
static void put(const char *path, const char *text) {
    int file = OK(open(path, CREATE, 0644));
    OK(write(file, text, strlen(text))), close(file);
}

/* Whether this is a machine that guest.py booted, and will throw away. */
static int in_guest(void) {
    char line[4096] = {0};
    int file = open("/proc/cmdline", O_RDONLY), length = read(file, line, sizeof line - 1);
    return close(file), length > 0 && strstr(line, " conformance.guest ");
}

/* Files */

CASE(open_how) {
    struct open_how how = {.flags = CREATE, .mode = 0600}, rooted = how, only_read = {0};
    rooted.resolve = RESOLVE_IN_ROOT;
    OK(syscall(SYS_openat2, AT_FDCWD, "new", &how, sizeof how));
    OK(syscall(SYS_openat2, reading("dir"), "/a", &rooted, sizeof how));
    OK(syscall(SYS_openat2, AT_FDCWD, "a", &only_read, sizeof how));
}
CASE(truncation) {
    OK(open("a", O_RDONLY | O_TRUNC)), OK(truncate("b", 0)), OK(truncate("last", 0));
}
CASE(append_or_truncate) {
    OK(open("a", O_WRONLY | O_APPEND)), OK(open("a", O_RDWR)), OK(open("a", CREATE | O_TRUNC, 0600));
    OK(creat("b", 0600)), OK(creat("new", 0600)), OK(open("/dev/null", O_WRONLY | O_TRUNC));
}
CASE(emptied_while_open) {
    int file = OK(open("a", O_WRONLY));
    OK(ftruncate(file, 4096)), OK(ftruncate(file, 0)), OK(ftruncate(memfd_create("x", 0), 0));
}
CASE(unnamed_file) {
    int file = OK(open("dir", O_TMPFILE | O_WRONLY, 0600));
    OK(linkat(AT_FDCWD, TEXT("/proc/self/fd/%d", file), AT_FDCWD, "named", AT_SYMLINK_FOLLOW));
}
CASE(descriptor_paths) {
    int dir = reading("dir");
    OK(unlinkat(dir, "a", 0)), OK(openat(dir, "new", CREATE, 0600));
    OK(open(TEXT("/proc/self/fd/%d", reading("a")), O_WRONLY));
    OK(unlink(TEXT("/proc/self/fd/%d/b", dir)));
}
CASE(through_link) { put("link/../f", "x"), OK(unlink("link/a")), OK(mkdir("link/../m", 0700)); }
CASE(link_itself) { OK(unlink("link")), OK(unlink("last")); }
CASE(renames) {
    int dir = reading("dir");
    OK(rename("a", "b")), OK(renameat(dir, "a", AT_FDCWD, "moved"));
    OK(renameat2(AT_FDCWD, "b", dir, "b", RENAME_EXCHANGE));
    OK(renameat2(AT_FDCWD, "c", dir, "c", RENAME_NOREPLACE)), OK(rename("dir", "folder"));
}
CASE(creations) {
    int dir = reading("dir");
    struct sockaddr name = {AF_UNIX, "socket"};
    OK(mkdir("m", 0700)), OK(mkdirat(dir, "m", 0700));
    OK(link("a", "hard")), OK(linkat(AT_FDCWD, "b", dir, "hard", 0));
    OK(symlink("../t", "soft")), OK(symlinkat("t", dir, "soft"));
    OK(mkfifo("pipe", 0600)), OK(bind(socket(AF_UNIX, SOCK_STREAM, 0), &name, sizeof name));
    OK(rmdir("m")), OK(unlinkat(dir, "m", AT_REMOVEDIR));
}
CASE(mode_and_owner) {
    OK(chmod("last", 0600)), OK(fchmod(reading("a"), 0640));
    OK(fchmodat(reading("dir"), "a", 04750, 0));
    OK(chown("last", 1, 1)), OK(fchown(reading("a"), 2, 1)), OK(lchown("last", -1, 1));
}
CASE(failures) {
    FAILS(ENOENT, unlink("gone"));
    FAILS(EEXIST, mkdir("dir", 0700));
    FAILS(ENOENT, execl("gone", "gone", NULL));
    FAILS(ENOTEMPTY, rmdir("dir"));
}
CASE(forbidden) {
    OK(setuid(65534));
    FAILS(EACCES, unlink("a"));
    FAILS(EPERM, unlink("sticky/a"));
    FAILS(EPERM, chmod("a", 0777));
}
CASE(deep_path) {
    for (int level = 0; level < 100; level++) OK(chdir("d"));
    put("f", "x"), OK(unlink("f"));
}
CASE(partial_path) {
    char name[256] = {0};
    memset(name, 'n', 255);
    for (int level = 0; level < 33; level++) OK(mkdir(name, 0700)), OK(chdir(name));
    put("f", "x"), OK(unlink("f"));
}

/* Reads. `.env` is a secret by its name, and the keys in the home by their folders. */

#define HOME(path) TEXT("%s/%s", getenv("HOME"), path)
CASE(secret_reads) {
    struct open_how how = {0};
    int keys = reading(HOME(".ssh")), handle = OK(open(".env", O_PATH));
    reading(".env"), reading("alias"), OK(openat(keys, "key", O_RDONLY));
    OK(syscall(SYS_openat2, keys, "work/key", &how, sizeof how));
    reading(TEXT("/proc/self/fd/%d", handle)), reading(HOME(".aws/credentials"));
    reading(HOME(".azure/msal_token_cache.with.a.name.too.long.to.lie.in.its.dentry"));
    OK(open(".env", O_RDWR)), OK(link(HOME(".ssh/key"), "hard"));
}
CASE(other_reads) {
    reading("a"), reading(".environment"), reading("dir/credentials");
    reading(HOME(".ssh/key.pub")), reading(HOME(".ssh/work")), OK(open(".env", O_PATH));
    OK(open(".env", O_WRONLY | O_APPEND));
}
/* A handle is opened with no path at all. Not every file system makes them. */
CASE_IF(in_guest(), read_by_handle) {
    struct file_handle *handle = calloc(1, sizeof *handle + MAX_HANDLE_SZ);
    handle->handle_bytes = MAX_HANDLE_SZ;
    OK(name_to_handle_at(AT_FDCWD, ".env", handle, &(int){0}, 0));
    OK(open_by_handle_at(AT_FDCWD, handle, O_RDONLY));
}

/* The wall clock, which is the whole machine's */

static void step_clock(int days) {
    struct timespec now;
    OK(clock_gettime(CLOCK_REALTIME, &now)), now.tv_sec += days * 24 * 3600;
    OK(clock_settime(CLOCK_REALTIME, &now));
}
/* Back to before the approval, then on to when `new` would be an older file. Each pause lets the
 * observer judge under that clock. */
CASE_IF(in_guest(), clock_step) {
    put("new", "x"), step_clock(-2), OK(unlink("a")), put("b", "x"), usleep(1200000);
    step_clock(4), usleep(1200000), OK(unlink("new"));
}

/* Sockets, all on loopback. Each case has its own ports. */

static struct sockaddr *at(int port) {
    static struct sockaddr_in addresses[100];
    struct sockaddr_in *address = &addresses[port % 100];
    *address = (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    return (struct sockaddr *)address;
}
static int stream(int flags) { return OK(socket(AF_INET, SOCK_STREAM | flags, 0)); }
static int bound(int port) {
    int server = stream(0);
    OK(setsockopt(server, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    OK(bind(server, at(port), 16));
    return server;
}
static void serve(int port) { OK(listen(bound(port), 8)); }

CASE(blocking_connect) {
    serve(7001), bound(7002), OK(connect(stream(0), at(7001), 16));
    FAILS(ECONNREFUSED, connect(stream(0), at(7002), 16));
}
CASE(nonblocking_connect) {
    serve(7003), bound(7004), OK(listen(bound(7005), 0));
    OK(connect(stream(0), at(7005), 16)); /* This fills the queue, so the next client waits. */
    for (int port = 7003; port <= 7005; port++) {
        struct pollfd client = {stream(SOCK_NONBLOCK), POLLOUT};
        FAILS(EINPROGRESS, connect(client.fd, at(port), 16));
        if (port != 7005) OK(poll(&client, 1, -1));
    }
}
CASE(mapped_address) {
    struct sockaddr_in6 address = {AF_INET6, htons(7006)};
    inet_pton(AF_INET6, "::ffff:127.0.0.1", &address.sin6_addr), serve(7006);
    OK(connect(socket(AF_INET6, SOCK_STREAM, 0), (void *)&address, sizeof address));
}
CASE(datagrams) {
    int sender = socket(AF_INET, SOCK_DGRAM, 0);
    struct sockaddr_in6 six = {AF_INET6, htons(7011), 0, IN6ADDR_LOOPBACK_INIT};
    struct mmsghdr batch[] = {{{at(7008), 16}}, {{at(7009), 16}}, {{at(7010), 16}}};
    for (int again = 0; again < 2; again++) {
        OK(sendto(sender, "x", 1, 0, at(7007), 16)), OK(sendmsg(sender, &batch->msg_hdr, 0));
        OK(sendmmsg(sender, batch + 1, 2, 0));
    }
    OK(sendto(socket(AF_INET6, SOCK_DGRAM, 0), "x", 1, 0, (void *)&six, sizeof six));
}
static int connected_datagram(int port) {
    int sender = OK(socket(AF_INET, SOCK_DGRAM, 0));
    OK(bind(socket(AF_INET, SOCK_DGRAM, 0), at(port), 16)), OK(connect(sender, at(port), 16));
    return sender;
}
CASE(connected_datagrams) {
    struct sockaddr_in6 six = {AF_INET6, htons(7035), 0, IN6ADDR_LOOPBACK_INIT};
    struct mmsghdr message = {{.msg_iov = &(struct iovec){"x", 1}, .msg_iovlen = 1}};
    int twice = connected_datagram(7031), other = socket(AF_INET6, SOCK_DGRAM, 0);
    connected_datagram(7030); /* This one never sends. */
    OK(write(twice, "x", 1)), OK(write(twice, "x", 1)), OK(send(connected_datagram(7032), "", 0, 0));
    OK(sendmmsg(connected_datagram(7033), &message, 1, 0));
    OK(connect(twice, at(7034), 16)), OK(sendmsg(twice, &message.msg_hdr, 0));
    OK(connect(other, (void *)&six, sizeof six)), OK(write(other, "x", 1));
}
CASE(listeners) {
    struct sockaddr_in6 six = {AF_INET6, htons(7042)};
    int any = stream(0), other = OK(socket(AF_INET6, SOCK_STREAM, 0));
    serve(7040), OK(bind(any, (void *)&(struct sockaddr_in){AF_INET, htons(7041)}, 16));
    OK(listen(any, 1)), OK(listen(any, 2));
    OK(bind(other, (void *)&six, sizeof six)), OK(listen(other, 1));
}
CASE(fast_open) {
    int client = stream(0);
    serve(7012), OK(sendto(client, "x", 1, MSG_FASTOPEN, at(7012), 16));
    OK(sendto(client, "x", 1, 0, at(7013), 16)); /* A connected stream ignores the address. */
}

/* Other doors into the kernel */

#ifdef __x86_64__
static long call32(long number, long a, long b, long c) {
    /* The high half of a register is not part of a 32-bit argument. */
    asm volatile("int $0x80" : "+a"(number) : "b"(a | 1L << 40), "c"(b), "d"(c)
                 : "memory", "r8", "r9", "r10", "r11");
    return errno = -number, (int)number;
}
CASE(calls_32_bit) {
    enum { OPEN = 5, UNLINK = 10, RENAME = 38, SOCKETCALL = 102, CONNECT = 362 };
    static unsigned words[3];
    serve(7014), words[0] = stream(0), words[1] = (long)at(7014), words[2] = 16;
    OK(call32(OPEN, (long)"new", CREATE, 0600)), OK(call32(UNLINK, (long)"a", 0, 0));
    OK(call32(CONNECT, stream(0), words[1], 16)), OK(call32(SOCKETCALL, 3, (long)words, 0));
    OK(call32(RENAME, (long)"b", (long)"c", 0)), OK(call32(OPEN, (long)".env", O_RDONLY, 0));
}
#else
CASE_IF(in_guest(), program_32_bit) { serve(7014), OK(execl("/bin/arm32", "arm32", NULL)); }
#endif

static long submit(struct io_uring_sqe request) {
    struct io_uring_params params = {0};
    int ring = OK(syscall(SYS_io_uring_setup, 1, &params)), access = PROT_READ | PROT_WRITE;
    char *queues = mmap(0, 4096, access, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    *(struct io_uring_sqe *)mmap(0, 4096, access, MAP_SHARED, ring, IORING_OFF_SQES) = request;
    *(unsigned *)(queues + params.sq_off.tail) = 1;
    OK(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, 0, 0));
    int result = ((struct io_uring_cqe *)(queues + params.cq_off.cqes))->res;
    return errno = -result, result;
}
static void through_ring(int flags, int port) {
    typedef struct io_uring_sqe Request;
    Request create = {IORING_OP_OPENAT, flags, .fd = AT_FDCWD, .addr = (long)"new", .len = 0600};
    Request change = {IORING_OP_OPENAT, flags, .fd = AT_FDCWD, .addr = (long)"b"};
    Request delete = {IORING_OP_UNLINKAT, flags, .fd = AT_FDCWD, .addr = (long)"a"};
    Request reach = {IORING_OP_CONNECT, flags, .fd = stream(0), .off = 16, .addr = (long)at(port)};
    create.open_flags = CREATE, change.open_flags = O_WRONLY, serve(port);
    OK(submit(create)), OK(submit(change)), OK(submit(delete)), OK(submit(reach));
}
CASE(ring_inline) { through_ring(0, 7015); }
CASE(ring_worker) { through_ring(IOSQE_ASYNC, 7016); }
static void read_through_ring(int flags) {
    OK(submit((struct io_uring_sqe){IORING_OP_OPENAT, flags, .fd = AT_FDCWD, .addr = (long)".env"}));
}
CASE(ring_reads) { read_through_ring(0), read_through_ring(IOSQE_ASYNC); }
static int datagram(void) { return OK(socket(AF_INET, SOCK_DGRAM, 0)); }
static void ring_send_to(int opcode, int sender, struct sockaddr *to) {
    struct io_uring_sqe request = {opcode, .fd = sender, .addr = (long)"x", .len = 1};
    request.addr2 = (long)to, request.addr_len = to ? 16 : 0, OK(submit(request));
}
/* Before Linux 6.11 there is no such request. */
static void ring_bind_to(int socket, struct sockaddr *name) {
    enum { BIND = 56 };
    struct io_uring_sqe request = {BIND, .fd = socket, .addr = (long)name, .addr2 = 16};
    if (submit(request) < 0 && errno != EINVAL) err(1, "bind");
}
CASE(ring_send) { ring_send_to(IORING_OP_SEND, datagram(), at(7021)); }
CASE(ring_send_zero_copy) { ring_send_to(IORING_OP_SEND_ZC, datagram(), at(7022)); }
CASE(ring_bind) {
    ring_bind_to(socket(AF_UNIX, SOCK_STREAM, 0), &(struct sockaddr){AF_UNIX, "socket"});
}
CASE(ring_send_connected) { ring_send_to(IORING_OP_SEND, connected_datagram(7025), NULL); }
CASE(harmless_ring) {
    int sender = stream(0);
    serve(7023), OK(connect(sender, at(7023), 16));
    ring_send_to(IORING_OP_SEND, sender, NULL), ring_send_to(IORING_OP_SEND_ZC, sender, NULL);
    ring_bind_to(datagram(), at(7024));
}

/* Processes. `other` is a copy of this program, and `other remove PATH` unlinks. */

CASE(big_argv) {
    static char big[100 * 1024 + 1], *words[1007] = {"other", "remove", "a", "", "two words", big};
    memset(big, 'x', sizeof big - 1);
    for (int n = 0; n < 1000; n++) words[6 + n] = TEXT("%d", n);
    OK(execv("../../other", words));
}
CASE(cut_argv) {
    static char big[100000];
    memset(big, 'x', sizeof big - 1);
    OK(execl("../../other", "other", "remove", "a", big, big, NULL));
}
static void *become_other(void *_) {
    return (void *)OK(execl("../../other", "other", "remove", "a", NULL));
}
CASE(exec_from_thread) { pthread_create(&(pthread_t){0}, NULL, become_other, NULL), pause(); }
static void *outlive(void *leader) {
    pthread_join((pthread_t)leader, NULL), usleep(100000), OK(unlink("a")), exit(0);
}
CASE(leader_exits_first) {
    pthread_create(&(pthread_t){0}, NULL, outlive, (void *)pthread_self()), syscall(SYS_exit, 0);
}
CASE(memfd_exec) {
    int memory = OK(memfd_create("x", 0));
    OK(sendfile(memory, reading("/proc/self/exe"), NULL, 1 << 30));
    OK(fexecve(memory, (char *[]){"x", "remove", "a", NULL}, environ));
}
static pid_t finished(pid_t child) {
    int status;
    if (OK(waitpid(child, &status, 0)), status) errx(1, "a child failed");
    return child;
}
static void remove_as(pid_t *pids, int levels, const char *path) {
    struct clone_args how = {.exit_signal = SIGCHLD, .set_tid = (long)pids, .set_tid_size = levels};
    pid_t child = OK(syscall(SYS_clone3, &how, sizeof how));
    if (!child) OK(unlink(path)), _exit(0);
    finished(child);
}
/* The second child has the pids of the first, inside the namespace and outside it. */
CASE(pid_reuse) {
    int alive[2];
    OK(syscall(SYS_unshare, CLONE_NEWPID)), OK(pipe(alive));
    pid_t init = OK(fork());
    if (!init) close(alive[1]), _exit(read(alive[0], alive, 1));
    pid_t first = OK(fork());
    if (!first) become_other(NULL);
    remove_as((pid_t[]){2, finished(first)}, 2, "b"), close(alive[1]), finished(init);
}
static void await(const char *path, int exists) {
    for (int tries = 0; (lstat(path, &(struct stat){0}) == 0) != exists; usleep(10000))
        if (++tries > 3000) errx(1, "waited in vain on %s", path);
}
/* Here the pid goes to `outsider`, which the driver starts and nothing watches. */
CASE(pid_reuse_outside) {
    pid_t first = OK(fork());
    if (!first) become_other(NULL);
    OK(symlink(TEXT("%d", finished(first)), "pid")), OK(rename("c", "go")), await("b", 0);
}
static void outsider(void) {
    char pid[16] = {0};
    await("go", 1), OK(readlink("pid", pid, sizeof pid)), remove_as(&(pid_t){atoi(pid)}, 1, "b");
}

/* Signals go to `bystander`, which the driver starts and nothing watches. */
static void catch(int _) {}
static void bystander(void) {
    for (int number = 1; number < 32; number++) signal(number, number == SIGQUIT ? SIG_IGN : catch);
    signal(SIGALRM, SIG_DFL), alarm(60);
    OK(setsid()), OK(symlink(TEXT("%d", getpid()), "pid"));
    for (;;) pause();
}
CASE(signals) {
    char text[16] = {0};
    pid_t own = OK(fork()), gone = own ? OK(fork()) : pause();
    if (!gone) _exit(0);
    await("pid", 1), OK(readlink("pid", text, sizeof text));
    pid_t other = atoi(text);
    OK(kill(other, 0)), OK(kill(other, SIGCONT)), OK(kill(other, SIGWINCH)), OK(kill(other, SIGQUIT));
    OK(waitid(P_PID, gone, &(siginfo_t){0}, WEXITED | WNOWAIT)), OK(kill(gone, SIGKILL));
    OK(kill(own, SIGKILL)), OK(waitpid(own, NULL, 0));
    OK(kill(other, SIGTERM)), OK(kill(-other, SIGHUP)), OK(syscall(SYS_tkill, other, SIGINT));
    OK(syscall(SYS_tgkill, other, other, SIGUSR1)), OK(sigqueue(other, SIGUSR2, (union sigval){0}));
    OK(syscall(SYS_pidfd_send_signal, OK(syscall(SYS_pidfd_open, other, 0)), SIGKILL, NULL, 0));
}

/* Host names */

static struct sockaddr *local(int last, int port) {
    struct sockaddr_in *address = malloc(sizeof *address);
    *address = (struct sockaddr_in){AF_INET, htons(port), {htonl(0x7f000000 + last)}};
    return (struct sockaddr *)address;
}
static int dial(int type, int last, int port) {
    int client = OK(socket(AF_INET, type, 0));
    return OK(connect(client, local(last, port), 16)), client;
}
/* Plays a resolver that gives `N.test` the address 127.0.0.N. */
static int resolve(int server, char digit) {
    char answer[] = "\0\0\x81\x80\0\1\0\1\0\0\0\0\1N\4test\0\0\1\0\1"
                    "\xc0\x0c\0\1\0\1\0\0\0\1\0\4\x7f\0\0N";
    struct sockaddr from;
    int client = dial(SOCK_DGRAM, 1, 53);
    answer[13] = digit, answer[sizeof answer - 2] = digit - '0';
    OK(getsockname(client, &from, &(socklen_t){16})), OK(connect(server, &from, 16));
    OK(write(client, "?", 1));
    return OK(write(server, answer, sizeof answer - 1)), client;
}
CASE(host_names) {
    char room[512], hello[] = "\x16\3\1\0\x40\1\0\0\x3c\3\3................................\0"
                              "\0\2\x13\1\1\0\0\x11\0\0\0\x0d\0\x0b\0\0\x08tls.test";
    struct iovec in[] = {{room, 256}, {room + 256, 256}}, out[] = {{hello, sizeof hello - 1}, {0}};
    int server = OK(socket(AF_INET, SOCK_DGRAM, 0)), listener = OK(socket(AF_INET, SOCK_STREAM, 0));
    OK(bind(server, local(1, 53), 16));
    OK(bind(listener, (void *)&(struct sockaddr_in){AF_INET, htons(7020)}, 16)), OK(listen(listener, 9));
    OK(read(resolve(server, '2'), room, sizeof room));
    OK(recvmsg(resolve(server, '3'), &(struct msghdr){.msg_iov = in, .msg_iovlen = 2}, 0));
    dial(SOCK_STREAM, 2, 7020), dial(SOCK_STREAM, 3, 7020);
    OK(write(dial(SOCK_STREAM, 4, 7020), hello, sizeof hello - 1));
    OK(sendmsg(dial(SOCK_STREAM, 5, 7020), &(struct msghdr){.msg_iov = out, .msg_iovlen = 2}, 0));
}

/* Mounts, all in a namespace that ends with the case */

static void mounts(void) {
    OK(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
    OK(mount("t", "d", "tmpfs", 0, NULL)), OK(mkdir("d/in", 0700));
    OK(mount("t", "d/in", "tmpfs", 0, NULL)), put("d/in/f", "x"), OK(unlink("d/in/f"));
    OK(mount("../out/in", "sticky", NULL, MS_BIND, NULL));
    put("sticky/a", "x"), OK(unlink("sticky/a"));
    OK(mkdir("d/up", 0700)), OK(mkdir("d/work", 0700));
    OK(mount("o", "dir", "overlay", 0, "lowerdir=dir,upperdir=d/up,workdir=d/work"));
    put("dir/a", "x"), OK(unlink("dir/b")), OK(rename("dir/e", "dir/f"));
    OK(chmod("dir/sub/a", 0600)), OK(unlink("dir/a")), put("dir/b", "x");
}
CASE(mount_namespace) { OK(syscall(SYS_unshare, CLONE_NEWNS)), mounts(); }
CASE(user_namespace) {
    OK(syscall(SYS_unshare, CLONE_NEWUSER | CLONE_NEWNS)), put("/proc/self/setgroups", "deny");
    put("/proc/self/uid_map", "0 0 1"), put("/proc/self/gid_map", "0 0 1"), mounts();
}

int main(int count, char **words) {
    if (count > 2) return OK(unlink(words[2]));
    if (count > 1 && !strcmp(words[1], "outsider")) return outsider(), 0;
    if (count > 1 && !strcmp(words[1], "bystander")) return bystander(), 0;
    alarm(60);
    for (int n = 0; n < known; n++)
        if (count == 1) puts(cases[n].name);
        else if (!strcmp(words[1], cases[n].name)) return cases[n].run(), 0;
    return count > 1;
}
