#include "rocattach/bridge.h"

#include "attach/attachment.h"

#include <stdio.h>
#include <strings.h>
#include <sys/auxv.h>

static void print_line(void *context, enum perch_log_level level, const char *text)
{
    static const char *const labels[] = {"error", "warning", "info", "trace"};
    (void)context;
    fprintf(stderr, "[rocprofiler-sdk-rocattach] %s: %s\n", labels[level], text);
}

static void set_level(void)
{
    static const char *const names[] = {"fatal", "error", "warning", "info", "trace"};
    const char *setting = getenv("ROCATTACH_LOG_LEVEL");
    perch_set_log(PERCH_LOG_WARNING, print_line, NULL);
    for (size_t i = 0; setting && i < COUNT_OF(names); i++) {
        if (strcasecmp(setting, names[i]) == 0 || (*setting == (char)('0' + i) && !setting[1])) {
            perch_set_log(i ? i - 1 : PERCH_LOG_ERROR, i ? print_line : NULL, NULL);
            return;
        }
    }
    if (setting && *setting)
        log_line(PERCH_LOG_WARNING,
                 "ignoring ROCATTACH_LOG_LEVEL=%s; use trace, info, warning, error or fatal",
                 setting);
}

void bridge_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_level);
}

const char *bridge_tool(void)
{
    const char *tool = getenv("ROCPROF_ATTACH_TOOL_LIBRARY");
    if (tool && !getauxval(AT_SECURE))
        return tool;
    if (tool)
        log_line(PERCH_LOG_WARNING, "ignoring ROCPROF_ATTACH_TOOL_LIBRARY in a privileged program");
    return "librocprofiler-sdk-tool.so";
}

static void log_message(void *context, enum perch_log_level level, const char *text)
{
    (void)context;
    log_line(level, "%s", text);
}

perch_error *bridge_attach(pid_t pid, const char *tool, perch_attachment **attachment)
{
    struct perch_attach_options options = {.size = sizeof options, .on_message = log_message};
    perch_error *error =
        attach_tool(pid, tool, &options, &(struct attach_extras){.assume_rocm = true}, attachment);
    if (!error)
        log_line(PERCH_LOG_INFO, "attached %s to process %d", tool, pid);
    return error;
}

perch_error *bridge_detach(perch_attachment *attachment)
{
    pid_t pid = attachment->target.process.pid;
    perch_error *error = perch_detach(attachment);
    perch_attachment_free(attachment);
    enum perch_code code = perch_error_code(error);
    if (code != PERCH_OK && code != PERCH_ERROR_TOOL_HOOK && code != PERCH_ERROR_STATE)
        return error;
    if (error)
        log_line(PERCH_LOG_ERROR, "%s", perch_error_message(error));
    else
        log_line(PERCH_LOG_INFO, "detached from process %d", pid);
    perch_error_free(error);
    return NULL;
}
