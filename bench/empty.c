/* A function to trace and a tool, neither of which does anything. */
#include <perch/tool.h>

int empty_call(int value)
{
    return value;
}

int perch_tool_attach(const struct perch_tool_host *host)
{
    return !host;
}
