/* What is said to ROCm's register library, and what its answers mean. */
#include "attach/rocm/rocm.h"

#include <stdio.h>

static uint32_t write_pair(FILE *buffer, const char *variable)
{
    const char *equals = strchr(variable, '=');
    if (!equals)
        return 0;
    fprintf(buffer, "%.*s%c%s%c", (int)(equals - variable), variable, '\0', equals + 1, '\0');
    return 1;
}

char *rocm_environment(const char *const *extra, bool with_override, size_t *size)
{
    char *bytes = NULL;
    FILE *buffer = open_memstream(&bytes, size);
    if (!buffer)
        return NULL;
    uint32_t count = 0;
    fwrite(&count, sizeof count, 1, buffer);
    /* ROCPROFILER_REGISTER_LIBRARY names the attacher's own SDK, which the target must not load. */
    for (char **variable = environ; variable && *variable; variable++)
        if (starts_with(*variable, "ROCP") &&
            !starts_with(*variable, "ROCPROFILER_REGISTER_LIBRARY=") &&
            (with_override || !starts_with(*variable, ROCM_TOOL_OVERRIDE "=")))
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

#define OR_TRACE ", or time its HIP calls now with `perch trace -e 'hip*' -p %d`"

perch_error *rocm_cannot_host(pid_t pid, const char *reason, const char *fix)
{
    return error_as_refusal(error_new(PERCH_ERROR_UNSUPPORTED,
                                      "process %d cannot host a ROCm tool: %s; %s" OR_TRACE, pid,
                                      reason, fix, pid));
}

perch_error *rocm_explain_crash(pid_t pid, perch_error *error)
{
    if (perch_error_code(error) != PERCH_ERROR_FAULT)
        return error;
    return error_first(error_new(PERCH_ERROR_FAULT,
                                 "%s. ROCm holds its registration lock there, so process %d may "
                                 "hang when it next starts a ROCm library; save its work, and "
                                 "restart it",
                                 perch_error_message(error), pid),
                       error);
}

perch_error *rocm_explain(pid_t pid, const char *step, int code)
{
    enum { NOT_AVAILABLE = 9 };
    static const char *const meanings[] = {
        [1] = "the SDK has no entry point for this, or no tool was ever attached (NO_TOOLS)",
        [2] =
            ("an earlier attach crashed with ROCm's lock held, or is still inside it; restart the "
             "process (DEADLOCK)"),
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
                         "started (ATTACHMENT_NOT_AVAILABLE); " ROCM_HOW_TO_ENABLE OR_TRACE,
                         pid, pid);
    bool known = code > 0 && code < (int)COUNT_OF(meanings);
    return error_new(PERCH_ERROR_TOOL_HOOK, "rocprofiler_register_%s returned %d in process %d: %s",
                     step, code, pid,
                     known ? meanings[code] : "a code that this perch does not know");
}
