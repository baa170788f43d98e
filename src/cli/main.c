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

static int dispatch(const struct arguments *arguments, char **argv)
{
    static int (*const own[COUNT_OF(commands)])(const struct arguments *) = {
        [ATTACH] = command_attach, [DETACH] = command_detach, [STATUS] = command_status,
        [CHECK] = command_check,   [CALL] = command_call,
    };
    if (arguments->command == ALLOW)
        return command_allow(arguments);
    if (!own[arguments->command])
        return hand_over(argv);
    console_open(arguments);
    return own[arguments->command](arguments);
}

int main(int argc, char **argv)
{
    (void)argc;
    struct arguments arguments;
    int status;
    if (arguments_parse(&arguments, argv, &status))
        status = dispatch(&arguments, argv);
    arguments_free(&arguments);
    return console_close(status);
}
