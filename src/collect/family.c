#include "collect/family.h"

#define LOOK_INTERVAL (10 * MILLISECOND)
#define LONGEST_REST (100 * MILLISECOND)
#define LISTING_INTERVAL (250 * MILLISECOND)

/* After an exec: how long a program has to set itself up, and to fail or to exec again. */
#define SETTLING_TIME (10 * MILLISECOND)

/* A forked child that has computed for this long is a worker, and is not about to exec. */
#define WORKER_TIME (40 * MILLISECOND)

enum { REST_PER_LOOK_COST = 10 };

static struct relative *find(const struct family *family, pid_t pid)
{
    const struct entry *entry = pid > 0 ? table_find(&family->relatives, (uint64_t)pid) : NULL;
    return entry ? (struct relative *)entry->value : NULL;
}

static struct relative *next(const struct family *family, size_t *cursor)
{
    while (*cursor < family->relatives.capacity) {
        const struct entry *entry = &family->relatives.entries[(*cursor)++];
        if (entry->key)
            return (struct relative *)entry->value;
    }
    return NULL;
}

const struct relative *family_find(const struct family *family, pid_t pid)
{
    return find(family, pid);
}

const struct relative *family_next(const struct family *family, size_t *cursor)
{
    return next(family, cursor);
}

static void forget(struct family *family, pid_t pid)
{
    struct entry *entry = table_find(&family->relatives, (uint64_t)pid);
    free((void *)entry->value);
    table_remove(&family->relatives, entry);
}

/* False once the process has ended. Its main thread may end before the others. */
static bool read_living(pid_t pid, struct task_stat *stat)
{
    return procfs_stat(pid, stat) && (!stat->exiting || procfs_live_thread(pid));
}

static void add(struct family *family, pid_t pid, enum standing standing,
                const struct task_stat *stat)
{
    struct relative *relative = must_have(malloc(sizeof *relative));
    struct task_status status = {.inner_id = pid};
    procfs_status(pid, &status);
    *relative = (struct relative){pid, status.inner_id, standing, *stat, now_ns(), 0};
    table_add(&family->relatives, (uint64_t)pid)->value = (uintptr_t)relative;
}

static void add_child(void *context, pid_t pid)
{
    struct family *family = context;
    struct task_stat stat;
    struct relative *known = find(family, pid);
    if (known)
        known->update_at = 0;
    if (known || !read_living(pid, &stat))
        return;
    add(family, pid, RELATIVE_WAITING, &stat);
    family->programs_seen++;
}

bool family_saw_exec(struct family *family, pid_t pid)
{
    struct births *births = &family->births;
    births_read(births, add_child, family);
    return births->execed[(size_t)pid % COUNT_OF(births->execed)] == (uint32_t)pid;
}

void family_add_target(struct family *family, pid_t pid, enum standing standing)
{
    struct task_stat stat;
    if (find(family, pid) || !read_living(pid, &stat))
        return;
    add(family, pid, standing, &stat);
    if (family->follows)
        births_watch(&family->births, pid);
}

static int ascending(const void *left, const void *right)
{
    return *(const pid_t *)left - *(const pid_t *)right;
}

static struct pid_list list_everyone(void)
{
    struct pid_list all;
    if (procfs_list(&all, "/proc") && all.count)
        qsort(all.ids, all.count, sizeof *all.ids, ascending);
    return all;
}

void family_begin(struct family *family, bool follows)
{
    *family = (struct family){.follows = follows, .everyone = list_everyone()};
}

void family_free(struct family *family)
{
    struct relative *relative;
    for (size_t cursor = 0; (relative = next(family, &cursor));)
        free(relative);
    table_free(&family->relatives);
    births_free(&family->births);
    pid_list_free(&family->everyone);
}

/* The file ends with the pid that was given out last. A container may fake it. */
static bool anyone_may_be_new(struct family *family)
{
    char line[128];
    const char *last =
        procfs_read_line(line, sizeof line, "/proc/loadavg") ? strrchr(line, ' ') : NULL;
    long before = family->latest_pid;
    family->latest_pid = last ? strtol(last, NULL, 10) : 0;
    return !last || family->latest_pid != before || now_ns() - family->listed_at > LISTING_INTERVAL;
}

/* An orphan's parent is lost, but only a descendant can be in the session that a process leads. */
static bool is_descendant(const struct family *family, pid_t pid)
{
    struct task_stat stat;
    return procfs_stat(pid, &stat) && (find(family, stat.parent) || find(family, stat.session));
}

/* Pids wrap around, so a child may be listed before its parent. */
static void adopt_descendants(struct family *family, const struct pid_list *strangers)
{
    for (size_t known = SIZE_MAX; known != family->relatives.count;) {
        known = family->relatives.count;
        for (size_t i = 0; i < strangers->count; i++) {
            if (find(family, strangers->ids[i]) || !is_descendant(family, strangers->ids[i]))
                continue;
            family->has_had_children = true;
            if (family->follows)
                add_child(family, strangers->ids[i]);
        }
    }
}

static void find_children(struct family *family)
{
    births_read(&family->births, add_child, family);
    if ((family->has_had_children && !family->follows) || !anyone_may_be_new(family))
        return;
    struct pid_list before = family->everyone, now = list_everyone(), strangers = {0};
    for (size_t i = 0, old = 0; i < now.count; i++) {
        while (old < before.count && before.ids[old] < now.ids[i])
            old++;
        if (old == before.count || before.ids[old] != now.ids[i])
            *MUST_APPEND(strangers.ids, strangers.count) = now.ids[i];
    }
    adopt_descendants(family, &strangers);
    pid_list_free(&strangers);
    pid_list_free(&before);
    family->everyone = now;
    family->listed_at = now_ns();
}

static void begin_program(struct family *family, struct relative *relative)
{
    family->programs_seen += !relative->stat.forked_without_exec;
    relative->standing = RELATIVE_WAITING;
    relative->found_at = now_ns();
}

static bool has_execed(const struct task_stat *before, const struct task_stat *now)
{
    if (before->forked_without_exec || now->exiting)
        return before->forked_without_exec != now->forked_without_exec;
    return before->code_start != now->code_start || before->stack_start != now->stack_start;
}

/* False if it has ended. */
static bool update(struct family *family, struct relative *relative)
{
    struct task_stat stat;
    if (!procfs_stat(relative->pid, &stat) || stat.start_time != relative->stat.start_time)
        return false;
    /* A child's page faults are added to its parent's when it is reaped, however brief it was. */
    family->has_had_children |= stat.children_faults != relative->stat.children_faults;
    if (stat.exiting && !procfs_live_thread(relative->pid))
        return false;
    if (has_execed(&relative->stat, &stat))
        begin_program(family, relative);
    relative->stat = stat;
    /* Where the kernel tells of each exec, an old process needs few looks. */
    uint64_t now = now_ns(), rest = MIN((now - relative->found_at) / 8, LONGEST_REST);
    relative->update_at = family->births.event_count ? now + rest : 0;
    return true;
}

void family_update(struct family *family)
{
    find_children(family);
    struct pid_list ended = {0};
    uint64_t now = now_ns();
    struct relative *relative;
    for (size_t cursor = 0; (relative = next(family, &cursor));)
        if (relative->standing != RELATIVE_SERVED && now >= relative->update_at &&
            !update(family, relative))
            *MUST_APPEND(ended.ids, ended.count) = relative->pid;
    for (size_t i = 0; i < ended.count; i++)
        forget(family, ended.ids[i]);
    pid_list_free(&ended);
}

uint64_t family_look(struct family *family,
                     enum standing (*offer)(void *context, const struct relative *relative),
                     void *context)
{
    uint64_t began = thread_cpu_time_ns();
    family_update(family);
    bool any_waits = false;
    struct relative *relative;
    for (size_t cursor = 0; (relative = next(family, &cursor));) {
        if (relative->standing == RELATIVE_WAITING)
            relative->standing = offer(context, relative);
        any_waits |= relative->standing != RELATIVE_SERVED;
    }
    family->look_cost_ns = (7 * family->look_cost_ns + thread_cpu_time_ns() - began) / 8;
    return MAX(family->follows || any_waits ? LOOK_INTERVAL : SECOND,
               family->look_cost_ns * REST_PER_LOOK_COST);
}

void family_release(struct family *family, pid_t pid, const perch_error *error)
{
    struct relative *relative = find(family, pid);
    if (!relative)
        return;
    enum perch_code code = perch_error_code(error);
    relative->standing = RELATIVE_PASSED;
    if (!update(family, relative) || code == PERCH_ERROR_STATE)
        forget(family, pid);
    else if (code == PERCH_ERROR_EXECED && relative->standing != RELATIVE_WAITING)
        begin_program(family, relative);
}

uint64_t family_missed(const struct family *family, bool *exact)
{
    *exact = family->births.event_count;
    uint64_t all = *exact ? family->births.programs : family->programs_seen;
    return all - MIN(all, family->programs_recorded);
}

bool relative_has_settled(const struct relative *relative, uint64_t patience_ns)
{
    const struct task_stat *stat = &relative->stat;
    uint64_t age = now_ns() - relative->found_at;
    if (stat->forked_without_exec)
        return stat->thread_count > 1 || stat->user_ns >= WORKER_TIME || age >= patience_ns;
    /* On a busy machine, its age alone does not say that it has run at all. */
    return age >= SETTLING_TIME && (stat->state == 'S' || stat->user_ns || stat->thread_count > 1);
}
