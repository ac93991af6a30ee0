/* Makes raw system calls, and prints each one's errno: call 64|32 NUMBER ARGUMENT... [, NUMBER ...]
 *
 * An argument is a number, a string, fd:PATH, socket:FAMILY, nonblocking:FAMILY or hex:BYTES.
 * "[" stands for a pointer to the arguments after it, as socketcall takes them. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

/* Memory that a 32-bit pointer can reach. */
static void *low(void) {
    return mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
}

static long argument(const char *word) {
    char *end;
    long number = strtol(word, &end, 10);
    if (*word && !*end) return number;
    if (!strncmp(word, "fd:", 3)) return open(word + 3, O_RDONLY);
    if (sscanf(word, "socket:%ld", &number) == 1) return socket(number, SOCK_STREAM, 0);
    if (sscanf(word, "nonblocking:%ld", &number) == 1)
        return socket(number, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (strncmp(word, "hex:", 4)) return (long)strcpy(low(), word);
    unsigned char *bytes = low();
    for (int i = 0; sscanf(word + 4 + 2 * i, "%2hhx", bytes + i) == 1; i++) {}
    return (long)bytes;
}

int main(int count, char **words) {
    for (int at = 2; at < count; at++) {
        long a[7] = {0}, result;
        unsigned *packed = 0;
        for (int n = 0; at < count && strcmp(words[at], ","); at++) {
            if (packed) *packed++ = argument(words[at]);
            else if (!strcmp(words[at], "[")) a[n] = (long)(packed = low());
            else a[n++] = argument(words[at]);
        }
        if (!strcmp(words[1], "32")) {
            __asm__ volatile("int $0x80"
                             : "=a"(result)
                             : "a"(a[0]), "b"(a[1]), "c"(a[2]), "d"(a[3]), "S"(a[4]), "D"(a[5])
                             : "memory", "r8", "r9", "r10", "r11");
            result = (int)result;
        } else if ((result = syscall(a[0], a[1], a[2], a[3], a[4], a[5])) < 0) {
            result = -errno;
        }
        printf("%ld\n", result < 0 ? -result : 0);
        fflush(stdout);
    }
}
