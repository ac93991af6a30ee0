/* `churn N` creates, closes and unlinks N files in the working directory, as fast as it can. */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char **words) {
    for (long left = count > 1 ? atol(words[1]) : 0; left > 0; left--) {
        char name[32];
        snprintf(name, sizeof name, "file-%ld", left);
        int file = open(name, O_WRONLY | O_CREAT, 0600);
        if (file < 0 || close(file) || unlink(name)) err(1, "%s", name);
    }
}
