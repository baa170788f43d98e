/* Attaching a ROCm tool: whether the target can host one, and on which thread. */
#include "attach/rocm/rocm.h"

#include "base/log.h"
#include "session/picker.h"

/* A process takes one ROCm attachment at a time, whatever the tool. */
#define ROCM_IDENTITY UINT64_C(0x6d636f7268637270)

/* A name that perch cannot open may be a colon list, or one that only the target can see. */
static bool claims(const struct target *target, const struct tool_file *file)
{
    return file ? tool_file_exports(file, "rocprofiler_configure")
                : modules_named(&target->modules, ROCM_REGISTER_LIBRARY) != NULL;
}

perch_error *rocm_find_host(const struct target *target, struct rocm_host *host)
{
    pid_t pid = target->process.pid;
    const struct module *library = NULL;
    for (size_t i = 0; i < target->modules.count; i++) {
        if (!module_is_named(&target->modules.items[i], ROCM_REGISTER_LIBRARY))
            continue;
        if (library)
            return rocm_cannot_host(pid, "it has loaded two copies of " ROCM_REGISTER_LIBRARY,
                                    "run it on one ROCm installation");
        library = &target->modules.items[i];
    }
    if (!library)
        return rocm_cannot_host(pid, "it has not loaded " ROCM_REGISTER_LIBRARY,
                                ROCM_HOW_TO_ENABLE);
    struct symbol attach, detach;
    if (!image_find(&library->image, "rocprofiler_register_attach", NULL, &attach) ||
        !image_find(&library->image, "rocprofiler_register_detach", NULL, &detach))
        return rocm_cannot_host(pid, "its ROCm is older than 7.1, and has no attach entry point",
                                "run it on ROCm 7.1 or later");
    host->library = library;
    host->attach = attach.address;
    host->detach = detach.address;
    host->errno_function = target_libc_symbol(target, "__errno_location");
    host->thread = procfs_thread_named(pid, ROCM_THREAD_NAME);
    return NULL;
}

static perch_error *attach_on_agent(perch_attachment *attachment, const struct rocm_host *host,
                                    struct agent_request *request)
{
    request->kind = REQUEST_ROCM;
    request->identity = ROCM_IDENTITY;
    request->wire.function = host->attach;
    request->wire.detach_function = host->detach;
    request->wire.offset_arguments = 1 << 0 | 1 << 1;
    return agent_request_run(request, attachment);
}

static perch_error *check_host(const struct target *target, struct rocm_host *host)
{
    pid_t pid = target->process.pid;
    struct task_stat stat;
    perch_error *error = rocm_find_host(target, host);
    if (!error && !host->thread && procfs_stat(pid, &stat) && stat.forked_without_exec)
        return rocm_cannot_host(pid,
                                "it was forked without an exec, and the SDK must not start there",
                                "have its parent start it with an exec");
    return error;
}

/*
 * The list that the target will really load. ROCm 7.1 and 7.2 depend on the override: they pass the
 * attach library's own path as the tool, and name the real one in that variable.
 */
static const char *tools_in_effect(const char *tools, const char *const *options,
                                   bool with_override)
{
    const char *inherited = getenv(ROCM_TOOL_OVERRIDE);
    if (inherited && with_override)
        tools = inherited;
    else if (inherited && strcmp(inherited, tools) != 0)
        log_line(PERCH_LOG_WARNING, "ignoring " ROCM_TOOL_OVERRIDE
                                    " in the environment, which would replace the tool");
    for (; options && *options; options++)
        if (starts_with(*options, ROCM_TOOL_OVERRIDE "="))
            tools = strchr(*options, '=') + 1;
    return tools;
}

static perch_error *check(const perch_attachment *attachment, const char *tools, bool verbatim,
                          struct rocm_host *host)
{
    const struct target *target = &attachment->target;
    if (strlen(tools) >= NAME_SIZE)
        return error_new(PERCH_ERROR_ARGUMENT, "the tools' absolute paths exceed %d bytes",
                         NAME_SIZE - 1);
    perch_error *error = check_host(target, host);
    if (error)
        return error;
    tools = tools_in_effect(tools, attachment->options.tool_options, verbatim);
    error = rocm_check_tools(target->process.pid, tools);
    return error ? error : rocm_check_loadable(target, host, tools);
}

static perch_error *attach(perch_attachment *attachment, const char *names,
                           struct agent_request *request)
{
    bool verbatim = request->extras.assume_rocm;
    size_t size;
    AUTO_FREE char *tools = verbatim ? strdup(names) : rocm_anchor_tools(names);
    AUTO_FREE char *environment =
        rocm_environment(attachment->options.tool_options, verbatim, &size);
    if (!tools || !environment)
        return error_no_memory();
    struct rocm_host host = {0};
    perch_error *error = check(attachment, tools, verbatim, &host);
    if (error)
        return error_as_refusal(error);
    attachment_describe(attachment, tools, true);
    if (host.thread) {
        error =
            rocm_attach_on_helper(attachment, &host, tools, environment, size, request->dry_run);
    } else {
        request->wire.arguments[0] = agent_request_add(request, environment, size);
        request->wire.arguments[1] = agent_request_add_text(request, tools);
        error = attach_on_agent(attachment, &host, request);
    }
    return rocm_explain_crash(attachment->target.process.pid, error);
}

const struct protocol rocm_protocol = {
    .claims = claims,
    .attach = attach,
    .explain = rocm_explain,
    .find_record = rocm_find_record,
    .adopt = rocm_adopt,
    .detach = rocm_detach,
    .release = rocm_release,
};
