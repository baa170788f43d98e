/* What is said to ROCm's register library, and what its answers mean. */
#include "attach/rocm/rocm.h"

#include "base/log.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

static perch_error *check_entry(pid_t pid, const char *entry)
{
    if (!*entry)
        return error_new(PERCH_ERROR_ARGUMENT, "Tool library path must not be empty");
    if (*entry != '/')
        return NULL;
    pid_t tid = procfs_live_thread(pid);
    AUTO_FREE char *path = NULL;
    if (asprintf(&path, "/proc/%d/root%s", tid ? tid : pid, entry) < 0) {
        path = NULL;
        return error_no_memory();
    }
    struct stat file;
    if (stat(path, &file) == 0)
        return S_ISREG(file.st_mode)
                   ? NULL
                   : error_new(
                         PERCH_ERROR_ARGUMENT,
                         "Tool library path %s does not refer to a regular file in process %d",
                         entry, pid);
    if (errno == ENOENT || errno == ENOTDIR)
        return error_new(PERCH_ERROR_ARGUMENT,
                         "Tool library path %s is absolute but is not visible to process %d; give "
                         "the path that the file has in the target's container",
                         entry, pid);
    log_line(PERCH_LOG_WARNING, "cannot inspect %s (%m); leaving it to the target's loader", path);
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

static uint32_t write_pair(FILE *buffer, const char *variable)
{
    const char *equals = strchr(variable, '=');
    if (!equals)
        return 0;
    fprintf(buffer, "%.*s%c%s%c", (int)(equals - variable), variable, '\0', equals + 1, '\0');
    return 1;
}

char *rocm_environment(const char *const *extra, size_t *size)
{
    char *bytes = NULL;
    FILE *buffer = open_memstream(&bytes, size);
    if (!buffer)
        return NULL;
    uint32_t count = 0;
    fwrite(&count, sizeof count, 1, buffer);
    /* The one exception names the attacher's own SDK, which the target must not load. */
    for (char **variable = environ; variable && *variable; variable++)
        if (starts_with(*variable, "ROCP") &&
            !starts_with(*variable, "ROCPROFILER_REGISTER_LIBRARY="))
            count += write_pair(buffer, *variable);
    for (; extra && *extra; extra++)
        count += write_pair(buffer, *extra);
    bool failed = ferror(buffer);
    if (fclose(buffer) != 0 || failed) {
        free(bytes);
        return NULL;
    }
    memcpy(bytes, &count, sizeof count);
    return bytes;
}

#define HOW_TO_HOST                                                                                \
    "start it with ROCP_TOOL_ATTACH=1, or time its HIP calls now with `perch trace -e 'hip*' -p "  \
    "%d`"

perch_error *rocm_cannot_host(pid_t pid, const char *reason)
{
    return error_as_refusal(error_new(PERCH_ERROR_UNSUPPORTED,
                                      "process %d cannot host a ROCm tool: %s; " HOW_TO_HOST, pid,
                                      reason, pid));
}

perch_error *rocm_explain(pid_t pid, const char *step, int code)
{
    enum { NOT_AVAILABLE = 9 };
    static const char *const meanings[] = {
        [1] = "the SDK has no entry point for this, or no tool was ever attached (NO_TOOLS)",
        [2] = "it was entered again on a thread that is already inside it (DEADLOCK)",
        [3] = "a runtime gave it an API table of the wrong length (BAD_API_TABLE_LENGTH)",
        [4] = "a runtime gave it an API that it does not know (UNSUPPORTED_API)",
        [5] = "a runtime gave it an invalid address (INVALID_API_ADDRESS)",
        [6] = "the SDK reported a failure; see the target's own stderr (ROCPROFILER_ERROR)",
        [7] = "too many instances of a runtime have registered (EXCESS_API_INSTANCES)",
        [8] = ("the tool's path differs from that of the first attach to this process; use the "
               "same string, byte for byte (INVALID_ARGUMENT)"),
    };
    if (code == NOT_AVAILABLE)
        return error_new(PERCH_ERROR_TOOL_HOOK,
                         "process %d cannot host a ROCm tool: attaching was not enabled when it "
                         "started (ATTACHMENT_NOT_AVAILABLE); " HOW_TO_HOST,
                         pid, pid);
    bool known = code > 0 && code < (int)COUNT_OF(meanings);
    return error_new(PERCH_ERROR_TOOL_HOOK, "rocprofiler_register_%s returned %d in process %d: %s",
                     step, code, pid,
                     known ? meanings[code] : "a code that this perch does not know");
}
