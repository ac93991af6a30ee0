#include <stdio.h>

#include "words.h"

int main(int argc, char **argv) {
    printf("%d\n", count_words(argc > 1 ? argv[1] : ""));
    return 0;
}
