/* `repeat WHAT N` does one thing N times, and prints the nanoseconds that each took. */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int null;

static void run_true(void) {
    int status;
    if (fork() == 0) _exit(execl("/bin/true", "true", NULL));
    if (wait(&status) < 0 || status) errx(1, "true failed");
}

static void ask_parent(void) { getppid(); }

static void write_byte(void) {
    if (write(null, "", 1) < 0) err(1, "write");
}

static void open_to_read(void) {
    if (close(open("a/b/plain.txt", O_RDONLY)) < 0) err(1, "open");
}

static void make_and_remove(void) {
    if (close(open("a/b/new.txt", O_WRONLY | O_CREAT, 0600)) || unlink("a/b/new.txt")) err(1, "new");
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int count, char **words) {
    if (count != 3) errx(2, "usage: repeat churn|exec|getppid|read|write N");
    void (*act)(void) = !strcmp(words[1], "exec")    ? run_true
                        : !strcmp(words[1], "write") ? write_byte
                        : !strcmp(words[1], "churn") ? make_and_remove
                        : !strcmp(words[1], "read")  ? open_to_read
                                                     : ask_parent;
    null = open("/dev/null", O_WRONLY);
    long times = atol(words[2]);
    double began = now();
    for (long left = times; left > 0; left--) act();
    printf("%.1f\n", (now() - began) / times);
}
