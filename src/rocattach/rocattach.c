/* The attach and detach functions of librocprofiler-sdk-rocattach: a record for each process. */
#include <rocprofiler-sdk-rocattach/rocattach.h>

#include "attach/rocm/rocm.h"
#include "base/parallel.h"
#include "process/tree.h"
#include "rocattach/bridge.h"

struct record {
    pid_t pid;
    pid_t root;                   /* of the tree attach that made it, or 0 */
    perch_attachment *attachment; /* NULL while the attach is under way */
    struct record *next;          /* in ascending order of pid */
};

/* Held only for the list, so that one slow tool does not hold up the other targets. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct record *records;

static rocattach_status_t status_of(const perch_error *error)
{
    switch (perch_error_code(error)) {
    case PERCH_OK:
        return ROCATTACH_STATUS_SUCCESS;
    case PERCH_ERROR_PERMISSION:
    case PERCH_ERROR_BUSY:
        return ROCATTACH_STATUS_ERROR_PTRACE_OPERATION_NOT_PERMITTED;
    case PERCH_ERROR_EXITED:
    case PERCH_ERROR_EXECED:
        return ROCATTACH_STATUS_ERROR_PTRACE_PROCESS_NOT_FOUND;
    case PERCH_ERROR_PTRACE:
        return ROCATTACH_STATUS_ERROR_PTRACE_ERROR;
    default:
        return ROCATTACH_STATUS_ERROR;
    }
}

static rocattach_status_t fail(pid_t pid, pid_t root, perch_error *error, rocattach_status_t status)
{
    if (error && root)
        log_line(PERCH_LOG_WARNING, "skipped process %d: %s", pid, perch_error_message(error));
    else if (error)
        log_line(PERCH_LOG_ERROR, "%s", perch_error_message(error));
    perch_error_free(error);
    return status;
}

static struct record **place_of(pid_t pid)
{
    struct record **place = &records;
    while (*place && (*place)->pid < pid)
        place = &(*place)->next;
    return place;
}

static bool reserve(struct record *record)
{
    pthread_mutex_lock(&lock);
    struct record **place = place_of(record->pid);
    bool vacant = !*place || (*place)->pid != record->pid;
    if (vacant) {
        record->next = *place;
        *place = record;
    }
    pthread_mutex_unlock(&lock);
    return vacant;
}

static void settle(struct record *record, perch_attachment *attachment)
{
    pthread_mutex_lock(&lock);
    record->attachment = attachment;
    if (!attachment) {
        *place_of(record->pid) = record->next;
        free(record);
    }
    pthread_mutex_unlock(&lock);
}

static rocattach_status_t attach_one(pid_t pid, pid_t root)
{
    if (!perch_is_supported())
        return ROCATTACH_STATUS_ERROR_NOT_SUPPORTED;
    const char *tool = bridge_tool();
    perch_error *error = rocm_check_tools(pid, tool);
    if (error)
        return fail(pid, root, error, ROCATTACH_STATUS_ERROR_INVALID_ARGUMENT);
    struct record *record = malloc(sizeof *record);
    if (!record)
        return fail(pid, root, error_no_memory(), ROCATTACH_STATUS_ERROR);
    *record = (struct record){.pid = pid, .root = root};
    if (!reserve(record)) {
        free(record);
        error = error_new(PERCH_ERROR_STATE, "this caller has attached to process %d already", pid);
        return fail(pid, root, error, ROCATTACH_STATUS_ERROR_INVALID_ARGUMENT);
    }
    perch_attachment *attachment = NULL;
    error = bridge_attach(pid, tool, &attachment);
    settle(record, attachment);
    return fail(pid, root, error, status_of(error));
}

rocattach_status_t rocattach_attach(int pid)
{
    bridge_init();
    return attach_one(pid, 0);
}

struct tree {
    struct pid_list pids;
    rocattach_status_t *statuses;
};

static void attach_member(void *context, size_t index)
{
    struct tree *tree = context;
    tree->statuses[index] = attach_one(tree->pids.ids[index], tree->pids.ids[0]);
}

static bool has_tree(pid_t root)
{
    pthread_mutex_lock(&lock);
    struct record *record = records;
    while (record && record->root != root)
        record = record->next;
    pthread_mutex_unlock(&lock);
    return record;
}

rocattach_status_t rocattach_attach_tree(int pid)
{
    bridge_init();
    /*
     * Do not look for descendants of pid 0: it counts as the parent of init, so they would be every
     * process.
     */
    if (pid <= 0)
        return attach_one(pid, 0);
    if (has_tree(pid))
        return fail(pid, 0,
                    error_new(PERCH_ERROR_STATE, "the tree of process %d is attached already", pid),
                    ROCATTACH_STATUS_ERROR_INVALID_ARGUMENT);
    struct tree tree = {0};
    perch_error *error =
        pid_list_add(&tree.pids, pid) ? tree_add_descendants(&tree.pids) : error_no_memory();
    AUTO_FREE pid_t *ids = tree.pids.ids;
    AUTO_FREE rocattach_status_t *statuses = calloc(tree.pids.count + 1, sizeof *statuses);
    if (error || !statuses)
        return fail(pid, 0, error ? error : error_no_memory(), ROCATTACH_STATUS_ERROR);
    tree.statuses = statuses;
    run_in_parallel(tree.pids.count, attach_member, &tree);
    /*
     * The general error usually comes from a launcher that cannot host a tool. A worker's more
     * specific status is of more use, and wins.
     */
    rocattach_status_t status = ROCATTACH_STATUS_ERROR;
    for (size_t i = 0; i < tree.pids.count && status != ROCATTACH_STATUS_SUCCESS; i++)
        if (statuses[i] != ROCATTACH_STATUS_ERROR)
            status = statuses[i];
    if (status != ROCATTACH_STATUS_SUCCESS)
        log_line(PERCH_LOG_ERROR, "no process in the tree of %d could be attached", ids[0]);
    return status;
}

/* Takes the first finished record with this pid and root, where 0 stands for any. */
static perch_attachment *take(pid_t pid, pid_t root)
{
    pthread_mutex_lock(&lock);
    struct record **place = &records;
    while (*place && (!(*place)->attachment || (pid && (*place)->pid != pid) ||
                      (root && (*place)->root != root)))
        place = &(*place)->next;
    struct record *record = *place;
    perch_attachment *attachment = record ? record->attachment : NULL;
    if (record)
        *place = record->next;
    pthread_mutex_unlock(&lock);
    free(record);
    return attachment;
}

/* Goes on after errors, and returns the last. */
static rocattach_status_t detach_matching(pid_t pid, pid_t root)
{
    perch_attachment *attachment = take(pid ? pid : root, root);
    if (!attachment && !(attachment = take(pid, root))) {
        if (pid || root)
            log_line(PERCH_LOG_ERROR, "this caller has not attached to %sprocess %d",
                     root ? "the tree of " : "", root ? root : pid);
        return ROCATTACH_STATUS_ERROR_INVALID_ARGUMENT;
    }
    rocattach_status_t last = ROCATTACH_STATUS_SUCCESS;
    for (; attachment; attachment = pid ? NULL : take(0, root)) {
        perch_error *error = bridge_detach(attachment);
        if (error)
            last = fail(pid, 0, error, status_of(error));
    }
    return last;
}

rocattach_status_t rocattach_detach(int pid)
{
    bridge_init();
    rocattach_status_t status = detach_matching(pid, 0);
    return pid ? status : ROCATTACH_STATUS_SUCCESS;
}

rocattach_status_t rocattach_detach_tree(int pid)
{
    bridge_init();
    return pid ? detach_matching(0, pid) : ROCATTACH_STATUS_ERROR_INVALID_ARGUMENT;
}
