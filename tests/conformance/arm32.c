/* The second half of the case `program_32_bit`: on arm64 only a 32-bit program makes 32-bit calls. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define OK(call) if ((call) < 0) err(1, "%s", #call)
#define AT(port) (void *)&(struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}}

int main(void) {
    int dir = open("dir", O_RDONLY), sender = socket(AF_INET, SOCK_DGRAM, 0);
    OK(open("new", O_WRONLY | O_CREAT, 0600));
    OK(unlink("a"));
    OK(renameat2(AT_FDCWD, "b", dir, "c", RENAME_NOREPLACE));
    OK(connect(socket(AF_INET, SOCK_STREAM, 0), AT(7014), 16));
    OK(sendto(sender, "x", 1, 0, AT(7015), 16));
    OK(sendmsg(sender, &(struct msghdr){AT(7016), 16}, 0));
    OK(syscall(SYS_sync)); /* Its number is that of `symlinkat` in a 64-bit call. */
    return rmdir("dir") == 0;
}
