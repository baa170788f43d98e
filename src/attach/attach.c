/* Attaching, checking and calling: deciding what a tool is, and asking the agent to run it. */
#include "attach/agent_request.h"
#include "attach/protocol.h"
#include "base/log.h"
#include "session/patch_areas.h"

#include <sys/auxv.h>

#define LARGEST_PAYLOAD MIB

static perch_error *check_options(const char *const *options)
{
    size_t total = 0;
    for (; options && *options; options++) {
        if (**options == '=' || !strchr(*options, '='))
            return error_new(PERCH_ERROR_ARGUMENT,
                             "the option '%.80s' is not of the form KEY=VALUE", *options);
        total += strlen(*options) + 1;
    }
    if (total > LARGEST_PAYLOAD)
        return error_new(
            PERCH_ERROR_ARGUMENT,
            "the tool's options exceed the limit of 1 MiB; pass a file's name instead");
    return NULL;
}

static uint64_t add_options(struct agent_request *request, const char *const *options)
{
    size_t size = 1;
    for (const char *const *option = options; option && *option; option++)
        size += strlen(*option) + 1;
    AUTO_FREE char *block = calloc(1, size);
    if (!block) {
        request->out_of_memory = true;
        return 0;
    }
    for (char *next = block; options && *options; options++)
        next = stpcpy(next, *options) + 1;
    return agent_request_add(request, block, size);
}

/*
 * A sealed copy is the rule, because a mapped file that is later overwritten crashes the target,
 * even long after the detach.
 */
static perch_error *plan_delivery(struct agent_request *request, const perch_attachment *attachment,
                                  const struct tool_file *file)
{
    const struct target *target = &attachment->target;
    const struct module *loaded = tool_file_find_loaded(file, target);
    bool visible = tool_file_is_visible(file, target);
    bool in_place = attachment->options.flags & PERCH_LOAD_IN_PLACE;
    if (in_place && !visible)
        return error_new(
            PERCH_ERROR_TOOL_LOAD,
            "process %d cannot see %s, so it cannot load it in place; let perch copy it",
            target->process.pid, file->path);
    if (loaded)
        request->wire.loaded_name_at = agent_request_add_text(request, loaded->name);
    if (visible)
        request->wire.path_at = agent_request_add_text(request, file->path);
    if (!in_place && !(visible && tool_file_needs_its_folder(file)))
        request->copy = file;
    return NULL;
}

static perch_error *attach_native(perch_attachment *attachment, const struct tool_file *file,
                                  struct agent_request *request)
{
    bool load_only = attachment->options.flags & PERCH_LOAD_ONLY;
    if (!load_only && !tool_file_exports(file, "perch_tool_attach"))
        return error_as_refusal(error_new(PERCH_ERROR_TOOL_LOAD,
                                          "the tool %s exports no perch_tool_attach; define that "
                                          "hook, or pass --load-only to run just its constructors",
                                          file->path));
    perch_error *error = tool_file_check(file, &attachment->target);
    if (error || (error = plan_delivery(request, attachment, file)))
        return error_as_refusal(error);
    attachment_describe(attachment, file->path, false);
    /* With no hook to run, there is nothing for a thread to stay for. */
    attachment->info.background &= !load_only;
    request->kind = load_only ? REQUEST_LOAD : REQUEST_TOOL;
    request->identity = file->identity;
    request->wire.options_at = add_options(request, attachment->options.tool_options);
    return agent_request_run(request, attachment);
}

static bool is_for_rocm(const perch_attachment *attachment, const struct agent_request *request,
                        const struct tool_file *file, const perch_error *open_error)
{
    if (attachment->options.flags & PERCH_LOAD_ONLY)
        return false;
    if (!open_error && tool_file_exports(file, "perch_tool_attach"))
        return false;
    if (request->extras.assume_rocm)
        return true;
    return (!open_error || perch_error_code(open_error) == PERCH_ERROR_NOT_FOUND) &&
           rocm_protocol.claims(&attachment->target, open_error ? NULL : file);
}

static perch_error *attach_named(perch_attachment *attachment, const char *tool,
                                 struct agent_request *request)
{
    perch_error *error = check_options(attachment->options.tool_options);
    if (!error && (!*tool || strlen(tool) >= NAME_SIZE))
        error = error_new(PERCH_ERROR_ARGUMENT, "the tool's name must have 1 to %d bytes",
                          NAME_SIZE - 1);
    if (error)
        return error_as_refusal(error);
    struct tool_file file;
    error = tool_file_open(&file, tool);
    if (is_for_rocm(attachment, request, &file, error)) {
        perch_error_free(error);
        error = rocm_protocol.attach(attachment, tool, request);
    } else {
        error = error ? error_as_refusal(error) : attach_native(attachment, &file, request);
    }
    tool_file_close(&file);
    return error;
}

/* The patches of a perch that was killed do no harm, so a failure to undo them stops nothing. */
static void undo_abandoned_patches(const struct target *target)
{
    struct all_threads threads = {.process = &target->process};
    size_t count = 0;
    if (error_discard(patches_restore(&threads, &target->maps, 0, &count)) && count)
        log_line(PERCH_LOG_INFO, "restored %zu function%s that an earlier perch had left patched",
                 count, count == 1 ? "" : "s");
}

perch_error *attach_tool(pid_t pid, const char *tool, const struct perch_attach_options *options,
                         const struct attach_extras *extras, perch_attachment **result)
{
    if (!tool || !result)
        return error_as_refusal(error_new(PERCH_ERROR_ARGUMENT, "a required argument is NULL"));
    perch_attachment *attachment = *result = NULL;
    perch_error *error = attachment_open(pid, options, &attachment);
    if (error)
        return error;
    undo_abandoned_patches(&attachment->target);
    error = attach_named(attachment, tool, &(struct agent_request){.extras = *extras});
    attachment->options.tool_options = NULL;
    if (error) {
        attachment->detached = true;
        perch_attachment_free(attachment);
        return error;
    }
    /* That perch's agent may have been on its way out. */
    undo_abandoned_patches(&attachment->target);
    if (!attachment->hold)
        target_forget(&attachment->target);
    *result = attachment;
    return NULL;
}

perch_error *perch_attach(pid_t pid, const char *tool, const struct perch_attach_options *options,
                          perch_attachment **attachment)
{
    return attach_tool(pid, tool, options, &(struct attach_extras){0}, attachment);
}

perch_error *perch_check(pid_t pid, const char *tool, const struct perch_attach_options *options)
{
    perch_attachment *attachment = NULL;
    perch_error *error = attachment_open(pid, options, &attachment);
    if (error)
        return error;
    struct agent_request request = {.dry_run = true};
    error =
        tool ? attach_named(attachment, tool, &request) : agent_request_run(&request, attachment);
    attachment->detached = true;
    perch_attachment_free(attachment);
    return error_as_refusal(error);
}

static perch_error *describe_call(struct agent_request *request, const struct target *target,
                                  const char *name, const struct perch_argument *arguments,
                                  size_t count)
{
    struct symbol symbol;
    perch_error *error = modules_resolve(&target->modules, name, &symbol);
    if (error)
        return error;
    if (symbol.type == STT_OBJECT)
        return error_new(PERCH_ERROR_ARGUMENT, "%s is a variable, not a function", name);
    for (size_t i = 0; i < count; i++)
        if (arguments[i].data && arguments[i].size > LARGEST_PAYLOAD)
            return error_new(PERCH_ERROR_ARGUMENT, "argument %zu exceeds the limit of 1 MiB",
                             i + 1);
    struct request *wire = &request->wire;
    wire->function = symbol.address;
    wire->is_resolver = symbol.type == STT_GNU_IFUNC;
    wire->hardware_capabilities = getauxval(AT_HWCAP);
    for (size_t i = 0; i < count; i++) {
        const void *data = arguments[i].data;
        wire->arguments[i] =
            data ? agent_request_add(request, data, arguments[i].size) : arguments[i].value;
        wire->offset_arguments |= (data ? 1U : 0U) << i;
    }
    return NULL;
}

perch_error *perch_call(pid_t pid, const char *function, const struct perch_argument *arguments,
                        size_t count, const struct perch_attach_options *options, uint64_t *result)
{
    if (!function || count > PERCH_MAX_ARGUMENTS || (count && !arguments))
        return error_as_refusal(error_new(PERCH_ERROR_ARGUMENT,
                                          "a call takes a function's name and at most %d arguments",
                                          PERCH_MAX_ARGUMENTS));
    perch_attachment *attachment = NULL;
    perch_error *error = attachment_open(pid, options, &attachment);
    if (error)
        return error;
    struct agent_request request = {.kind = REQUEST_CALL};
    attachment->options.flags &= PERCH_ALLOW_SECCOMP;
    attachment_describe(attachment, function, false);
    error =
        error_as_refusal(describe_call(&request, &attachment->target, function, arguments, count));
    if (!error && !(error = agent_request_run(&request, attachment))) {
        if (result)
            *result = request.result;
        error = perch_detach(attachment);
    }
    perch_attachment_free(attachment);
    return error;
}
