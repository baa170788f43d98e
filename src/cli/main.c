#include "cli/commands.h"
#include "cli/console.h"

#include <errno.h>

static int hand_over(char **argv)
{
    char path[PATH_MAX];
    perch_error *error = find_own_file("perch-profile", path);
    if (error)
        return report_error(error);
    execv(path, argv);
    return report_error(error_system(errno, "cannot run %s", path));
}

int main(int argc, char **argv)
{
    (void)argc;
    return commands_main(argv, hand_over);
}
