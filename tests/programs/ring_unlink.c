/* Removes a file through io_uring. Exits with 77 if the kernel has that turned off. */
#include <fcntl.h>
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **words) {
    struct io_uring_params params = {0};
    int ring = syscall(SYS_io_uring_setup, 1, &params), access = PROT_READ | PROT_WRITE;
    if (ring < 0) return 77;
    char *queue = mmap(0, 4096, access, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *request = mmap(0, 4096, access, MAP_SHARED, ring, IORING_OFF_SQES);
    *request = (struct io_uring_sqe){
        .opcode = IORING_OP_UNLINKAT, .fd = AT_FDCWD, .addr = (long)words[count - 1]};
    *(unsigned *)(queue + params.sq_off.tail) = 1;
    return syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, 0, 0) != 1;
}
