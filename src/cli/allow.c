#include "cli/commands.h"
#include "cli/console.h"

#include <errno.h>
#include <sys/prctl.h>

static int run_allow(const struct arguments *arguments)
{
    if (!arguments->program)
        return usage_error(arguments, "name a command, after --");
    /* EINVAL means that the kernel has no Yama, and so nothing to be excused from. */
    if (prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0) != 0 && errno != EINVAL)
        return report_error(error_system(errno, "cannot allow attaching"));
    char scope[8];
    if (procfs_read_line(scope, sizeof scope, "/proc/sys/kernel/yama/ptrace_scope") && *scope > '1')
        complain("Yama's ptrace_scope is %s, which a program cannot lift for itself", scope);
    execvp(arguments->program[0], arguments->program);
    return report_error(error_system(errno, "cannot run %s", arguments->program[0]));
}

const struct command allow_command = {
    .run = run_allow,
    .traits = BECOMES_PROGRAM,
    .details =
        "Lets every process that passes the kernel's other checks (the same user) debug COMMAND.\n"
        "Children do not inherit this, so put it inside the launcher: mpirun perch allow -- app",
};
