#include "collect/lineage.h"

#include "base/text.h"
#include "collect/unwinding.h"

#include <sys/ioctl.h>

/* A row is made only when needed, since most forks lead straight to an exec. */
#define LONGEST_WITHOUT_ROW (200 * MILLISECOND)
#define SWEEP_INTERVAL SECOND

struct descendant {
    struct collector base;
    struct perf_source perf;
    char name[16];
    uint64_t began_at, thread_ended_at;
    bool is_forked;      /* it still runs its parent's program */
    bool has_lost_main;  /* its main thread has ended, or has shed the events by a setuid exec */
    uint64_t dead_since; /* as /proc has shown */

    /* For the whole process, if all its time has been under the events. */
    uint64_t born_at, counted_ns, sampled_before_ns;
};

static void release(struct collector *collector)
{
    table_free(&((struct descendant *)collector)->perf.throttled_since);
}

static const struct collector_kind descendant_kind = {
    .name = "cpu", .size = sizeof(struct descendant), .release = release};

static struct descendant *find(const struct lineage *lineage, uint32_t pid)
{
    const struct entry *entry = pid ? table_find(&lineage->rows, pid) : NULL;
    return entry ? (struct descendant *)entry->value : NULL;
}

static struct descendant *next(const struct lineage *lineage, size_t *cursor)
{
    while (*cursor < lineage->rows.capacity) {
        const struct entry *entry = &lineage->rows.entries[(*cursor)++];
        if (entry->key)
            return (struct descendant *)entry->value;
    }
    return NULL;
}

/* By now the process may have exec'd again, so /proc counts only if it agrees with the records. */
static bool is_current(const struct descendant *self)
{
    struct task_stat stat;
    char name[sizeof self->name + 1];
    if (self->base.end != END_NONE || !procfs_stat(self->base.pid, &stat) || stat.exiting ||
        stat.forked_without_exec != self->is_forked)
        return false;
    return self->is_forked ||
           (procfs_read_line(name, sizeof name, "/proc/%d/comm", self->base.pid) &&
            strcmp(name, self->name) == 0);
}

static void make_row(struct descendant *self)
{
    if (self->base.opened_at)
        return;
    if (is_current(self))
        collector_describe(&self->base);
    collector_open_at(&self->base, self->began_at);
    if (*self->name)
        collector_name_thread(&self->base, self->base.pid, self->name);
}

static void take_sample(void *context, struct raw_sample *sample)
{
    collector_take_sample(&((struct descendant *)context)->base, sample);
}

static uint64_t sampled_ns(const struct descendant *self)
{
    return self->sampled_before_ns +
           (self->perf.received + perf_source_dropped(&self->perf)) * self->perf.period_ns;
}

static struct ended_process as_ended(struct descendant *self)
{
    return (struct ended_process){.collector = &self->base,
                                  .lifetime_ns = self->base.closed_at - self->born_at,
                                  .sampled_ns = sampled_ns(self),
                                  .counted_ns = self->counted_ns};
}

static int64_t promise_of(struct descendant *self)
{
    return self->born_at && self->has_lost_main ? unsampled_promised(as_ended(self)) : 0;
}

static int64_t promised_ns(const struct lineage *lineage)
{
    int64_t sum = 0;
    struct descendant *self;
    for (size_t cursor = 0; (self = next(lineage, &cursor));)
        sum += promise_of(self);
    return sum;
}

static void book_unsampled(struct lineage *lineage, struct descendant *self)
{
    /* Once for each reading of the rings, since thousands may end together. */
    if (lineage->promises_summed_at != lineage->rings->looked_at) {
        lineage->promises_summed_at = lineage->rings->looked_at;
        lineage->unsampled.promised_ns = promised_ns(lineage);
    }
    lineage->unsampled.promised_ns -= promise_of(self);
    unsampled_book(&lineage->unsampled, lineage->rings, lineage->events, lineage->event_count,
                   as_ended(self));
}

static int64_t pending_ns(const struct lineage *lineage)
{
    int64_t sum = 0;
    struct descendant *self;
    for (size_t cursor = 0; (self = next(lineage, &cursor));)
        sum += self->born_at ? unsampled_so_far(as_ended(self)) : 0;
    return sum;
}

static void book_rest(struct lineage *lineage, int64_t pending)
{
    if (lineage->rings && lineage->rings->follows)
        unsampled_book_rest(&lineage->unsampled, lineage->rings, pending);
}

/* If its parent is followed, the time can be taken from that later, when all samples are in. */
void lineage_see_exit(struct lineage *lineage, const struct collector *collector)
{
    if (lineage->rings && !perf_source_of(lineage->rings, (uint32_t)collector->parent))
        book_rest(lineage, pending_ns(lineage));
}

static void remove_row(struct lineage *lineage, struct descendant *self)
{
    table_remove(&lineage->rows, table_find(&lineage->rows, (uint64_t)self->base.pid));
    perf_source_withdraw(&self->perf);
    self->base.dropped = perf_source_dropped(&self->perf);
    collector_retire(&(struct member){.state = self});
}

static void end_row(struct lineage *lineage, struct descendant *self, enum process_end end,
                    uint64_t time)
{
    self->base.end = end;
    self->base.closed_at = MAX(time, self->began_at);
    if (!self->is_forked || end != END_EXEC) {
        make_row(self);
        lineage->setup->family->programs_recorded++;
    }
    if (end == END_EXIT && self->born_at)
        book_unsampled(lineage, self);
    else if (end == END_EXIT)
        lineage_see_exit(lineage, &self->base);
    remove_row(lineage, self);
}

static void end_by_exit(struct lineage *lineage, struct descendant *self)
{
    end_row(lineage, self, END_EXIT, self->thread_ended_at ? self->thread_ended_at : now_ns());
}

/* It starts as a copy of `model`, the parent or the earlier program, if there is one. */
static struct descendant *new_row(const struct lineage *lineage, pid_t pid,
                                  const struct perf_source *model, uint64_t time)
{
    struct descendant *self =
        (struct descendant *)collector_new(lineage->setup, &descendant_kind, pid);
    self->base.engine = "perf";
    self->base.interval = lineage->period_ns;
    self->began_at = time;
    self->perf = (struct perf_source){.collector = &self->base,
                                      .rings = lineage->rings,
                                      .period_ns = lineage->period_ns,
                                      .handle = take_sample,
                                      .context = self,
                                      .maps_are_stale = !model || model->maps_are_stale};
    if (model)
        collector_copy_parent(&self->base, model->collector);
    else
        collector_reset_space(&self->base);
    return self;
}

static void add_row(struct lineage *lineage, struct descendant *self)
{
    table_add(&lineage->rows, (uint64_t)self->base.pid)->value = (uintptr_t)self;
    table_add(&lineage->rings->sources, (uint64_t)self->base.pid)->value = (uintptr_t)&self->perf;
}

static void see_birth(struct lineage *lineage, const struct perf_task_record *task, uint64_t time)
{
    struct descendant *namesake = find(lineage, task->pid);
    if (namesake)
        end_by_exit(lineage, namesake);
    struct descendant *self =
        new_row(lineage, (pid_t)task->pid, perf_source_of(lineage->rings, task->parent), time);
    const struct descendant *parent = find(lineage, task->parent);
    if (parent)
        memcpy(self->name, parent->name, sizeof self->name);
    self->is_forked = true;
    self->born_at = time;
    add_row(lineage, self);
}

static void see_exec(struct lineage *lineage, const struct perf_record *record)
{
    struct perf_source *old = perf_source_of(lineage->rings, record->origin.pid);
    if (!old)
        return;
    struct descendant *earlier = find(lineage, record->origin.pid);
    struct descendant *self = new_row(lineage, old->collector->pid, old, record->origin.time);
    const char *name = ((const struct perf_name_record *)record->header)->name;
    text_copy(self->name, sizeof self->name, name, SIZE_MAX);
    text_copy(self->base.command, sizeof self->base.command, name, SIZE_MAX);
    free(self->base.program);
    self->base.program = NULL;
    self->base.parent = old->collector->parent;
    address_space_forget(self->base.space, (struct range){0, UINT64_MAX});
    self->perf.maps_are_stale = false;
    if (earlier) {
        self->born_at = earlier->born_at;
        self->counted_ns = earlier->counted_ns;
        self->sampled_before_ns = sampled_ns(earlier);
        end_row(lineage, earlier, END_EXEC, record->origin.time);
    } else {
        old->collector->end = END_EXEC;
    }
    add_row(lineage, self);
}

/* A process whose fork was lost in a full ring. Before Linux 5.13, any child has the events. */
static struct descendant *see_stranger(struct lineage *lineage, const struct perf_origin *origin)
{
    struct task_stat stat;
    if (!lineage->rings->follows || !origin->pid || perf_source_of(lineage->rings, origin->pid) ||
        !procfs_stat((pid_t)origin->pid, &stat) || stat.exiting)
        return NULL;
    struct descendant *self = new_row(lineage, (pid_t)origin->pid, NULL, origin->time);
    self->is_forked = stat.forked_without_exec;
    procfs_read_line(self->name, sizeof self->name, "/proc/%d/comm", self->base.pid);
    add_row(lineage, self);
    return self;
}

/* What one thread has run on one processor. */
struct count_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t running_ns;
};

static void see_own_record(struct descendant *self, const struct perf_record *record)
{
    const void *body = record->header;
    uint32_t type = record->header->type;
    if (type == PERF_RECORD_EXIT) {
        self->thread_ended_at = record->origin.time;
        self->has_lost_main |=
            ((const struct perf_task_record *)body)->tid == (uint32_t)self->base.pid;
    } else if (type == PERF_RECORD_READ) {
        self->counted_ns += ((const struct count_record *)body)->running_ns;
    } else if (type == PERF_RECORD_MMAP2 && !self->base.program && !self->base.opened_at) {
        /* An exec maps the program first. */
        self->base.program = must_have(strdup(((const struct perf_mapping_record *)body)->path));
    } else if (type == PERF_RECORD_SAMPLE || type == PERF_RECORD_COMM) {
        make_row(self);
    }
}

bool lineage_see(struct lineage *lineage, const struct perf_record *record)
{
    if (lineage->is_closed)
        return false;
    unsampled_see(&lineage->unsampled, record);
    if (perf_record_is_exec(record)) {
        see_exec(lineage, record);
        return true;
    }
    if (perf_record_is_birth(record) && lineage->rings->follows)
        see_birth(lineage, (const void *)record->header, record->origin.time);
    struct descendant *self = find(lineage, record->origin.pid);
    if (!self && record->header->type == PERF_RECORD_SAMPLE)
        self = see_stranger(lineage, &record->origin);
    if (self)
        see_own_record(self, record);
    return false;
}

void lineage_keep_events(struct lineage *lineage, struct perf_source *perf)
{
    for (size_t i = 0; i < perf->event_count; i++)
        *MUST_APPEND(lineage->events, lineage->event_count) = perf->events[i];
    perf->event_count = 0;
}

/* A large process takes a while to die, and is still the same one meanwhile. */
static bool has_events(const struct descendant *self)
{
    struct task_stat stat;
    return self && (!self->has_lost_main || !procfs_stat(self->base.pid, &stat) || stat.exiting);
}

bool lineage_covers(struct lineage *lineage, pid_t pid)
{
    const struct descendant *self = find(lineage, (uint32_t)pid);
    if (!self && lineage->rings)
        perf_sources_read(lineage->rings);
    self = find(lineage, (uint32_t)pid);
    return has_events(self);
}

struct collector *lineage_row(struct lineage *lineage, pid_t pid)
{
    if (lineage->rows.count)
        perf_sources_read(lineage->rings);
    struct descendant *self = find(lineage, (uint32_t)pid);
    if (!has_events(self))
        return NULL;
    make_row(self);
    return &self->base;
}

bool lineage_join(struct lineage *lineage, struct perf_source *perf)
{
    /* The rings exist, so joining them cannot fail. */
    if (!lineage->rings && perf_rings_join(perf->rings, perf->period_ns) == 0) {
        lineage->setup = perf->collector->setup;
        lineage->rings = perf->rings;
        lineage->period_ns = perf->period_ns;
    }
    struct descendant *self = find(lineage, (uint32_t)perf->collector->pid);
    bool covers = has_events(self);
    if (covers) {
        self->base.closed_at = now_ns();
        lineage->setup->family->programs_recorded += perf->collector->is_covered;
        remove_row(lineage, self);
    } else if (self) {
        end_row(lineage, self, END_EXEC, self->thread_ended_at);
    }
    if (!perf->collector->is_late && perf->rings->follows)
        unsampled_open_account(&lineage->unsampled, perf);
    return covers;
}

/* A row ends only when the rings have been read after its death, so that it lacks no record. */
static void sweep(struct lineage *lineage)
{
    uint64_t now = now_ns();
    bool everyone = now - lineage->swept_at > SWEEP_INTERVAL;
    if (everyone)
        lineage->swept_at = now;
    struct pid_list dead = {0};
    struct descendant *self;
    for (size_t cursor = 0; (self = next(lineage, &cursor));) {
        if (self->dead_since && self->dead_since + DRAIN_INTERVAL / 2 < lineage->rings->looked_at)
            *MUST_APPEND(dead.ids, dead.count) = self->base.pid;
        else if (!self->dead_since && (everyone || self->has_lost_main) &&
                 !procfs_live_thread(self->base.pid))
            self->dead_since = now;
        else if (now - self->began_at > (self->is_forked ? LONGEST_WITHOUT_ROW : MILLISECOND))
            make_row(self);
    }
    for (size_t i = 0; i < dead.count; i++)
        end_by_exit(lineage, find(lineage, (uint32_t)dead.ids[i]));
    pid_list_free(&dead);
}

uint64_t lineage_take(struct lineage *lineage)
{
    if (!lineage->rings)
        return SECOND;
    uint64_t delay = perf_sources_read_if_due(lineage->rings, lineage->period_ns);
    sweep(lineage);
    return delay;
}

void lineage_close(struct lineage *lineage)
{
    for (size_t i = 0; i < lineage->event_count; i++)
        ioctl(lineage->events[i], PERF_EVENT_IOC_DISABLE, 0);
    if (lineage->rings)
        perf_sources_read(lineage->rings);
    lineage->is_closed = true;
    uint64_t now = now_ns();
    struct descendant *self;
    for (size_t cursor = 0; (self = next(lineage, &cursor));)
        if (!procfs_live_thread(self->base.pid)) {
            end_by_exit(lineage, self);
            cursor--;
        }
    book_rest(lineage, 0);
    for (size_t cursor = 0; (self = next(lineage, &cursor)); cursor--)
        end_row(lineage, self, END_NONE, now);
}

void lineage_retire(struct lineage *lineage)
{
    for (size_t i = 0; i < lineage->event_count; i++)
        close(lineage->events[i]);
    free(lineage->events);
    table_free(&lineage->rows);
    if (lineage->rings)
        perf_rings_leave(lineage->rings);
}
