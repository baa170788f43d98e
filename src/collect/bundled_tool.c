/* Attaching a bundled tool: what it must be told of the process, and what it needs of the kernel.
 */
#include "collect/collector.h"
#include "collect/nursery.h"
#include "process/environment.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>

/* These variables change where, or how often, the loader binds a lazy import. */
static const char *loader_option(const struct collector *collector)
{
    static const char *const names[] = {"LD_DYNAMIC_WEAK", "LD_BIND_NOT", "LD_PROFILE"};
    struct environment environment = environment_read(collector->pid);
    bool is_plain = environment.block;
    for (size_t i = 0; is_plain && i < COUNT_OF(names); i++)
        is_plain = !environment_get(&environment, names[i]);
    free(environment.block);
    return is_plain ? "plain-loader=1" : "plain-loader=0";
}

perch_error *collector_attach(struct collector *collector, const char *tool, size_t stream_size,
                              const char *const *tool_options)
{
    enum { TIMER_CALLS = 4 };
    static const struct needed_call calls[] = {
        {NEEDS(munmap)},
        {NEEDS(madvise), WITH(2, MADV_WIPEONFORK)},
        {MAPS(PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)},
        {TRIES(futex), WITH(1, FUTEX_WAKE_OP_PRIVATE)},
        {TRIES(prctl), WITH(0, PR_GET_TSC)},
        {NEEDS(rt_sigaction)},
        {NEEDS(timer_create)},
        {NEEDS(timer_settime)},
        {NEEDS(timer_delete)},
    };
    size_t call_count = COUNT_OF(calls) - (strcmp(tool, "cpu") == 0 ? 0 : TIMER_CALLS);
    struct perch_attach_options options = collector->options;
    size_t nursery_size = collector->nursery_size = nursery_size_for(collector, stream_size);
    size_t count = 0;
    char nursery_option[48], slot_option[48];
    snprintf(nursery_option, sizeof nursery_option, "nursery=%zu", nursery_size);
    snprintf(slot_option, sizeof slot_option, "slot=%zu", collector->slot_size);
    AUTO_FREE const char **all_options = NULL;
    *MUST_APPEND(all_options, count) = nursery_option;
    *MUST_APPEND(all_options, count) = slot_option;
    *MUST_APPEND(all_options, count) = loader_option(collector);
    while ((*MUST_APPEND(all_options, count) = *tool_options++))
        continue;
    options.tool_options = all_options;
    struct attach_extras extras = {stream_size + nursery_size, calls, call_count, collector->held,
                                   false};
    char name[64], path[PATH_MAX];
    snprintf(name, sizeof name, "libperch-%s.so", tool);
    perch_error *error = collector->setup->find_tool(name, path);
    if (error ||
        (error = attach_tool(collector->pid, path, &options, &extras, &collector->attachment)))
        return error;
    collector->stream = collector->attachment->stream;
    collector->nursery = nursery_size ? (void *)((char *)collector->stream + stream_size) : NULL;
    collector->force = FORCE_LOAD;
    collector->pause_ns = collector->attachment->pause_ns;
    return NULL;
}

const char *collector_filter_option(const struct collector *collector)
{
    struct task_status status;
    if (!procfs_filters_are_alike(collector->pid) || !procfs_status(collector->pid, &status))
        return "filters=mixed";
    return status.seccomp_mode ? "filters=alike" : "filters=none";
}
