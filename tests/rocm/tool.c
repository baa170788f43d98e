/* A ROCm tool that announces itself and then declines, which still counts as attached. */
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

void *rocprofiler_configure(uint32_t version, const char *runtime, uint32_t priority, void *client)
{
    (void)version, (void)client;
    dprintf(STDOUT_FILENO, "Test C tool (priority=%u) is using rocprofiler-sdk v%s\n", priority,
            runtime);
    return NULL;
}
