/* For each line of input, maps memory in every way. The comments say what stays, in MiB. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define STEP __attribute__((noinline)) static void

enum { WRITABLE = PROT_READ | PROT_WRITE, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };

static char *older;

/* A macro, so that the step is the caller. */
#define MAP(size, protection, flags) ((char *)mmap(NULL, size, protection, flags, -1, 0))

STEP keep_whole(void) /* 3 */
{
    memset(MAP(3 * MIB, WRITABLE, ANONYMOUS), 1, 3 * MIB);
}

STEP unmap_parts(void) /* 5 */
{
    char *start = MAP(8 * MIB, WRITABLE, ANONYMOUS);
    munmap(start, MIB);
    munmap(start + 3 * MIB, 2 * MIB);
    munmap(start + MIB + 1, MIB);         /* fails */
    munmap(start + MIB, (size_t)1 << 55); /* and so does this */
}

STEP unmap_all(void) /* 0 */
{
    for (int i = 0; i < 100; i++)
        munmap(MAP(MIB - 1, WRITABLE, ANONYMOUS), MIB);
}

STEP fail_to_remap(char *start) /* 0 */
{
    if (mremap(start, 6 * MIB, (size_t)1 << 55, MREMAP_MAYMOVE) != MAP_FAILED)
        abort();
}

STEP remap(void) /* 6 */
{
    char *start = mremap(MAP(MIB, WRITABLE, ANONYMOUS), MIB, 9 * MIB, MREMAP_MAYMOVE);
    start = mremap(start, 9 * MIB, 6 * MIB, 0);
    fail_to_remap(start);
}

STEP grow_older(void) /* 2 */
{
    older = mremap(older, 4 * MIB, 6 * MIB, MREMAP_MAYMOVE);
}

STEP reserve_and_commit(void) /* 4 */
{
    char *start = MAP(1024 * MIB, PROT_NONE, ANONYMOUS);
    mprotect(start, 2 * MIB, WRITABLE);
    mprotect(start, 3 * MIB, WRITABLE);
    mprotect(start, MIB, PROT_NONE);
    if (mmap(start + 9 * MIB, 2 * MIB, WRITABLE, ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED ||
        MAP(1024 * MIB, WRITABLE, ANONYMOUS | MAP_NORESERVE) == MAP_FAILED)
        abort();
}

STEP map_a_file(void) /* 0 */
{
    int fd = open("/proc/self/exe", O_RDONLY);
    if (mmap(MAP(MIB, WRITABLE, ANONYMOUS), MIB, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0) ==
        MAP_FAILED)
        abort();
    close(fd);
}

STEP allocate(void) /* 20, and not again for the allocator's own mapping */
{
    older = malloc(20 * MIB);
    __asm__ volatile("" : : "r"(older));
}

STEP go_past_libc(void) /* 100 that no hook sees */
{
    memset((char *)syscall(SYS_mmap, NULL, 100 * MIB, WRITABLE, ANONYMOUS, -1, 0), 1, 100 * MIB);
}

int main(void)
{
    char line[64];
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    older = MAP(4 * MIB, WRITABLE, ANONYMOUS);
    while (write(STDOUT_FILENO, "done\n", 5) == 5 && read(STDIN_FILENO, line, sizeof line) > 0) {
        keep_whole(), unmap_parts(), unmap_all(), remap(), grow_older();
        reserve_and_commit(), map_a_file(), allocate(), go_past_libc();
    }
    return 0;
}
