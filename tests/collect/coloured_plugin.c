/* Built twice, to the same size, so that the two take turns at one address. */
#include <stdlib.h>

#define JOIN(a, b) a##b
#define WORK(colour) JOIN(work_, colour)

static void *volatile held;

__attribute__((noinline, visibility("default"))) void WORK(COLOUR)(size_t size, long spins)
{
    held = malloc(size);
    while (spins--)
        __asm__ volatile("");
}

__attribute__((visibility("default"))) void work(size_t size, long spins)
{
    WORK(COLOUR)(size, spins);
    held = NULL;
}
