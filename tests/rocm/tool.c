/* A ROCm tool that announces itself and then declines, which still counts as attached. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Some builds of this file need a function from elsewhere. */
#ifdef NEEDS
int NEEDS(void);
int (*const needed)(void) = NEEDS;
#endif

void *rocprofiler_configure(uint32_t version, const char *runtime, uint32_t priority, void *client)
{
    (void)version, (void)client;
    dprintf(STDOUT_FILENO, "Test C tool (priority=%u) is using rocprofiler-sdk v%s\n", priority,
            runtime);
#ifdef ABORTS
    abort();
#endif
    return NULL;
}
