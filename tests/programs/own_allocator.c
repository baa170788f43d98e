/* An allocator that is linked into the program, with a lock that it holds for long. */
#include "scenario.h"

#include <stdatomic.h>
#include <stddef.h>

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void __libc_free(void *block);
/* NOLINTEND(bugprone-reserved-identifier) */

static atomic_flag held;

static void lock(void)
{
    while (atomic_flag_test_and_set(&held))
        continue;
    compute(300);
}

static void *unlock(void *result)
{
    atomic_flag_clear(&held);
    return result;
}

void *malloc(size_t size)
{
    lock();
    return unlock(__libc_malloc(size));
}

void *calloc(size_t count, size_t size)
{
    lock();
    return unlock(__libc_calloc(count, size));
}

void *realloc(void *block, size_t size)
{
    lock();
    return unlock(__libc_realloc(block, size));
}

void free(void *block)
{
    lock();
    __libc_free(block);
    unlock(NULL);
}
