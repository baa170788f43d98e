/* The colon list of tools that ROCm takes. */
#include "attach/rocm/rocm.h"
#include "base/log.h"
#include "process/their_files.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

/* Upstream's tests look for the first words of these messages. */
static perch_error *check_entry(pid_t pid, const char *entry)
{
    if (!*entry)
        return error_new(PERCH_ERROR_ARGUMENT, "Tool library path must not be empty");
    if (*entry != '/')
        return NULL;
    pid_t tid = procfs_live_thread(pid);
    AUTO_CLOSE int fd = their_file_find(tid ? tid : pid, entry);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return error_new(PERCH_ERROR_ARGUMENT,
                         "Tool library path %s is absolute but is not visible to process %d; give "
                         "the path that the file has in the target's container",
                         entry, pid);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) != 0)
        log_line(PERCH_LOG_WARNING,
                 "cannot inspect %s in process %d (%m); leaving it to the target's loader", entry,
                 pid);
    else if (!S_ISREG(file.st_mode))
        return error_new(PERCH_ERROR_ARGUMENT,
                         "Tool library path %s does not refer to a regular file in process %d",
                         entry, pid);
    return NULL;
}

perch_error *rocm_check_tools(pid_t pid, const char *tools)
{
    AUTO_FREE char *copy = strdup(tools);
    if (!copy)
        return error_no_memory();
    perch_error *error = NULL;
    bool any = false;
    for (char *rest = copy, *entry; !error && (entry = strsep(&rest, ":"));) {
        any |= *entry != '\0';
        if (*entry || (!rest && !any))
            error = check_entry(pid, entry);
    }
    return error;
}

/*
 * Only the folder is resolved, so that the result is the path that a user would have typed in full.
 * A later attach has to send the same string.
 */
static void write_anchored(FILE *list, const char *entry)
{
    struct stat file;
    char folder[PATH_MAX], absolute[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", (int)(file_name(entry) - entry), entry);
    if (*entry != '/' && stat(entry, &file) == 0 && realpath(folder, absolute))
        fprintf(list, "%s/%s", absolute[1] ? absolute : "", file_name(entry));
    else
        fputs(entry, list);
}

char *rocm_anchor_tools(const char *tools)
{
    char *result = NULL;
    size_t size;
    AUTO_FREE char *copy = strdup(tools);
    FILE *list = copy ? open_memstream(&result, &size) : NULL;
    if (!list)
        return NULL;
    for (char *rest = copy, *entry; (entry = strsep(&rest, ":"));) {
        write_anchored(list, entry);
        fputs(rest ? ":" : "", list);
    }
    bool failed = ferror(list);
    if (fclose(list) == 0 && !failed)
        return result;
    free(result);
    return NULL;
}
