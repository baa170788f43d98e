/* Allocates at the end of 16 paths, which reach malloc from one place and at one depth. */
#include <alloca.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#define SEPARATE __attribute__((noinline)) static

static void *volatile sink;

SEPARATE void descend(unsigned path, unsigned level);

/* Frames that only their frame pointers can measure. Their sizes add up to the same on each path.
 */
#define TURN(name, mark)                                                                           \
    SEPARATE void name(unsigned path, unsigned level)                                              \
    {                                                                                              \
        sink = alloca(16 + 16 * (level % 2 ? path : 15 - path));                                   \
        descend(path, level + 1);                                                                  \
        sink = (void *)(mark);                                                                     \
    }
TURN(left, 1)
TURN(right, 2)

SEPARATE void descend(unsigned path, unsigned level)
{
    if (level == 4)
        sink = malloc(1 + path);
    else
        (path >> level & 1 ? right : left)(path, level);
    sink = NULL;
}

int main(void)
{
    char action[32];
    unsigned count;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    while (puts("done") >= 0 && fflush(stdout) == 0 && scanf("%31s %u", action, &count) == 2)
        for (unsigned i = 0; i < 16 * count; i++)
            descend(i * 7 % 16, 0);
    return 0;
}
