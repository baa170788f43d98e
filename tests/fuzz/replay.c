/* Stands in for libFuzzer: replays each file, and seeded mutations of it. */
#include "fuzz/fuzz.h"
#include "process/procfs.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        size_t size;
        AUTO_FREE char *bytes = procfs_read(&size, "%s", argv[i]);
        if (!bytes)
            return 1;
        srandom(5);
        for (int round = 0; round < 200 && size > 1; round++) {
            LLVMFuzzerTestOneInput((uint8_t *)bytes, size);
            bytes[1 + (size_t)random() % (size - 1)] = (char)random();
        }
    }
    printf("replayed %d inputs\n", argc - 1);
    return argc < 2;
}
