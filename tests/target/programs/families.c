/*
 * For each line of input, passes blocks between the entry points of whichever allocator is
 * preloaded. All are freed but those given to `keep`, and it prints the sum of their sizes.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define OPTIONAL __attribute__((weak)) void
OPTIONAL *mallocx(), *rallocx(), *xallocx(), *dallocx(), *sdallocx(), *tc_malloc(), *tc_calloc(),
    *tc_realloc(), *tc_memalign(), *tc_new(), *tc_newarray(), *tc_free(), *tc_cfree(),
    *tc_free_sized(), *tc_delete(), *tc_deletearray(), *mi_malloc(), *mi_zalloc(), *mi_calloc(),
    *mi_malloc_aligned(), *mi_realloc(), *mi_reallocn(), *mi_recalloc(), *mi_realloc_aligned(),
    *mi_reallocf(), *mi_reallocarr(), *mi_expand(), *mi_strdup(), *mi_new(), *mi_free(),
    *mi_free_size(), *mi_heap_new(), *mi_heap_realloc(), *mi_heap_destroy();

#define SIZE ((size_t)1000)

static void *volatile sink;
static size_t kept;
static FILE *text;
static volatile struct {
    void (*release)(void *block);
} operations = {free};

static void keep(void *block, size_t size)
{
    sink = block;
    kept += size;
}

/*
 * Growing a block this much moves it, so its old address would look live. Inlined, this could load
 * the address of free before the attach.
 */
__attribute__((noinline)) static void use_standard(void)
{
    free(reallocarray(malloc(SIZE), 100, SIZE));
    keep(reallocarray(malloc(SIZE), 200, SIZE), 200 * SIZE);
    void *block = malloc(3 * SIZE);
    volatile size_t half = SIZE_MAX / 2 + 1;
    void *failed = reallocarray(block, half, 2);
    keep(failed ? failed : block, 3 * SIZE);
    keep(strdup("seven b"), 8);
    operations.release(malloc(SIZE));
    if (operations.release != free)
        abort();
    size_t size = 4;
    char *line = malloc(size);
    if (getline(&line, &size, text) < 0)
        abort();
    free(line);
}

static void use_jemalloc(void)
{
    dallocx(rallocx(malloc(SIZE), 5 * SIZE, 0), 0);
    sdallocx(malloc(7 * SIZE), 7 * SIZE, 0);
    free(mallocx(9 * SIZE, 0));
    void *block = mallocx(64 * SIZE, 0);
    xallocx(block, 32 * SIZE, (size_t)0, 0);
    keep(block, 32 * SIZE);
}

static void use_tcmalloc(void)
{
    tc_free(tc_realloc(malloc(SIZE), 5 * SIZE));
    tc_cfree(malloc(7 * SIZE));
    tc_free_sized(malloc(9 * SIZE), 9 * SIZE);
    tc_delete(malloc(11 * SIZE));
    tc_deletearray(tc_newarray(13 * SIZE));
    free(tc_memalign((size_t)64, 17 * SIZE));
    keep(tc_malloc(2 * SIZE), 2 * SIZE);
    keep(tc_calloc((size_t)4, SIZE), 4 * SIZE);
    keep(tc_new(6 * SIZE), 6 * SIZE);
}

static void use_mimalloc(void)
{
    mi_free(mi_reallocn(mi_realloc(malloc(SIZE), 5 * SIZE), (size_t)20, SIZE));
    mi_free_size(mi_realloc_aligned(malloc(7 * SIZE), 40 * SIZE, (size_t)64), 40 * SIZE);
    free(mi_reallocf(mi_recalloc(mi_zalloc(9 * SIZE), (size_t)30, SIZE), 90 * SIZE));
    void *heap = mi_heap_new(), *block = mi_new(11 * SIZE);
    mi_heap_realloc(heap, malloc(13 * SIZE), 60 * SIZE);
    mi_heap_destroy(heap);
    mi_reallocarr(&block, (size_t)50, SIZE);
    keep(block, 50 * SIZE);
    keep(mi_expand(mi_malloc(2 * SIZE), SIZE), SIZE);
    keep(mi_calloc((size_t)4, SIZE), 4 * SIZE);
    keep(mi_malloc_aligned(6 * SIZE, (size_t)64), 6 * SIZE);
    keep(mi_strdup("abc"), 4);
}

int main(void)
{
    char line[64];
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    static char long_line[500] = {[0 ... 498] = 'x'};
    text = fmemopen(long_line, sizeof long_line, "r");
    ungetc(getc(text), text);
    while (write(STDOUT_FILENO, "done\n", 5) == 5 && read(STDIN_FILENO, line, sizeof line) > 0) {
        use_standard();
        if (mallocx)
            use_jemalloc();
        if (tc_malloc)
            use_tcmalloc();
        if (mi_malloc)
            use_mimalloc();
        int length = snprintf(line, sizeof line, "kept %zu\n", kept);
        if (write(STDOUT_FILENO, line, (size_t)length) < 0)
            return 1;
    }
    return 0;
}
