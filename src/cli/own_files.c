#include "cli/commands.h"

#include <errno.h>

perch_error *find_own_file(const char *name, char path[PATH_MAX])
{
    /* The build tree, an installation that may have been moved, and the second program's own. */
    static const char *const folders[] = {"lib/perch", PERCH_PRIVATE_FROM_BIN, "."};
    char program[PATH_MAX];
    ssize_t length = readlink("/proc/self/exe", program, sizeof program - 1);
    if (length < 0)
        return error_system(errno, "cannot read /proc/self/exe; perch needs /proc to be mounted");
    program[length] = '\0';
    int folder_length = (int)(file_name(program) - program);
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (snprintf(path, PATH_MAX, "%.*s%s/%s", folder_length, program, folders[i], name) <
                PATH_MAX &&
            access(path, R_OK) == 0)
            return NULL;
    return error_new(PERCH_ERROR_NOT_FOUND, "%s is missing; install perch again, whole", path);
}
