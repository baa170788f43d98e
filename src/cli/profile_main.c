/* The program to which perch hands the commands that need the profiler's libraries. */
#include "cli/commands.h"

#include <sys/prctl.h>

static int refuse(char **argv)
{
    (void)argv;
    return usage_error(NULL, "run this command with perch itself");
}

int main(int argc, char **argv)
{
    (void)argc;
    prctl(PR_SET_NAME, "perch");
    return commands_main(argv, refuse);
}
