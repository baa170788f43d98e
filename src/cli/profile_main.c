/* The program to which perch hands trace, cpu, heap and report. */
#include "cli/commands.h"
#include "cli/console.h"

#include <sys/prctl.h>

int main(int argc, char **argv)
{
    static int (*const own[COUNT_OF(commands)])(const struct arguments *) = {
        [TRACE] = command_trace,
        [CPU] = command_cpu,
        [HEAP] = command_heap,
        [REPORT] = command_report};
    (void)argc;
    prctl(PR_SET_NAME, "perch");
    struct arguments arguments;
    int status;
    if (arguments_parse(&arguments, argv, &status)) {
        console_open(&arguments);
        status = own[arguments.command] ? own[arguments.command](&arguments)
                                        : usage_error(NULL, "run this command with perch itself");
    }
    arguments_free(&arguments);
    return console_close(status);
}
