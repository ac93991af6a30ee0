/* Usage: random_calls SEED COUNT. Makes random file, process and socket calls, of which many fail.
 * They stay in the working folder, which has `a`, `b`, `b/c` and a link `way`, and on loopback. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define ANY(list) list[random() % (sizeof list / sizeof *list)]
enum { WORKERS = 2, LISTENING = 7000 };
static int starts[3] = {AT_FDCWD}, server, worker;
static char top[2048];

/* A letter for each type, so that no call follows a link that another one changes. Each worker has
 * its own names: strace looks a descriptor up after the call, and a rename would mislead it. */
static char *name(char type, int start) {
    static char names[2][4096], turn;
    const char *ways[] = {"", "./", "a/", "b/c/", "way/", "way/../", "a/../b//", "none/"};
    const char *root = random() % 4 == 0 ? top : start == AT_FDCWD ? "." : "..";
    char *text = names[(int)(turn ^= 1)];
    if (start != AT_FDCWD && random() % 2) sprintf(text, "%c%d%ld", type, worker, random() % 6);
    else sprintf(text, "%s/%s%c%d%ld", root, ANY(ways), type, worker, random() % 6);
    return text;
}

static void on_file(void) {
    int modes[] = {O_RDONLY, O_WRONLY, O_RDWR | O_APPEND, O_RDONLY | O_TRUNC, O_WRONLY | O_CREAT,
                   O_RDWR | O_CREAT | O_TRUNC, O_WRONLY | O_CREAT | O_EXCL};
    int here = AT_FDCWD, one = ANY(starts), two = ANY(starts), file;
    switch (random() % 21) {
    case 0 ... 2: close(openat(one, name('f', one), ANY(modes), 0600)); break;
    case 3: close(syscall(SYS_open, name('f', here), ANY(modes), 0600)); break;
    case 4: close(creat(name('f', here), 0600)); break;
    case 5: truncate(name('f', here), 0); break;
    case 6: unlink(name(ANY("fs") ?: 'd', here)); break;
    case 7: unlinkat(one, name(ANY("fs") ?: 'f', one), 0); break;
    case 8: rmdir(name('d', here)); break;
    case 9: unlinkat(one, name('d', one), AT_REMOVEDIR); break;
    case 10: rename(name('f', here), name('f', here)); break;
    case 11: renameat2(one, name('f', one), two, name('f', two), random() % 3); break;
    case 12: mkdir(name('d', here), 0700); break;
    case 13: mkdirat(one, name('d', one), 0700); break;
    case 14: link(name('f', here), name('f', here)); break;
    case 15: linkat(one, name('f', one), two, name('f', two), 0); break;
    case 16: symlinkat("nothing", one, name('s', one)); break;
    case 17: fchmodat(one, name('f', one), 0640, 0); break;
    case 18: chown(name('f', here), 0, 0); break;
    case 19: fchownat(one, name('f', one), 0, 0, AT_SYMLINK_NOFOLLOW); break;
    case 20:
        if ((file = open("way", O_RDONLY)) < 0) break;
        random() % 2 ? fchmod(file, 0700) : fchown(file, 0, 0), close(file);
    }
}

static struct sockaddr_in loopback(int port) {
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
}

static void on_socket(void) {
    struct sockaddr_in to = loopback(LISTENING + random() % 3);
    int stream = random() % 2, client = socket(AF_INET, stream ? SOCK_STREAM : SOCK_DGRAM, 0);
    if (!stream && random() % 2) sendto(client, "x", 1, 0, (void *)&to, sizeof to);
    else if (!connect(client, (void *)&to, sizeof to))
        stream ? close(accept(server, NULL, NULL)) : write(client, "x", 1);
    close(client);
}

static void on_process(void) {
    const char *programs[] = {"/bin/true", "/bin/false", "./missing", "./a"};
    long seed = random();
    if (fork()) return (void)wait(NULL);
    srandom(seed), on_file(), execl(ANY(programs), "child", NULL), _exit(1);
}

int main(int count, char **words) {
    struct sockaddr_in address = loopback(LISTENING);
    server = socket(AF_INET, SOCK_STREAM, 0);
    if (count != 3 || !getcwd(top, sizeof top)) return 1;
    if (bind(server, (void *)&address, sizeof address) || listen(server, 64)) return 1;
    starts[1] = open("a", O_RDONLY), starts[2] = open("b", O_RDONLY);
    for (; worker < WORKERS; worker++) {
        if (fork()) continue;
        srandom(atoi(words[1]) * WORKERS + worker);
        for (int left = atoi(words[2]) / WORKERS; left--;) {
            int dice = random() % 200;
            dice == 0 ? on_process() : dice < 12 ? on_socket() : on_file();
        }
        return 0;
    }
    for (int status; wait(&status) > 0;)
        if (status) return 1;
}
