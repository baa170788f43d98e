/*
 * One look at every thread. All processes are read before any is checked again, so the threads that
 * have not moved in between were all in their waits at once. Only those can make a deadlock.
 */
#include "collect/wall/looks.h"
#include "collect/wall/wall.h"

struct sighting {
    struct subject subject;
    struct thread_clock clock;
    struct wait_cause cause;
    struct kept_look kept;
    uint64_t time;
    bool blocked;
};

struct stacks_collector {
    struct collector base;
    struct observer observer;
    bool saw_a_stack;
    const char *first_refusal;
    struct sighting *sightings;
    size_t count, exited;
};

static perch_error *start(struct collector *collector)
{
    struct stacks_collector *self = (struct stacks_collector *)collector;
    struct process *process = &self->observer.process;
    collector->engine = "procfs";
    perch_error *error = error_as_refusal(process_open(process, collector->pid));
    if (!error)
        observer_check_frozen(&self->observer);
    return error;
}

static void look_at(struct stacks_collector *self, pid_t tid)
{
    struct subject subject = {.handle = thread_open(self->base.pid, tid, false)};
    struct look look;
    /* A main thread that has left stays listed for as long as the others run. */
    if (!look_at_thread(&self->observer, &subject, &look)) {
        self->exited += tid != self->base.pid || self->observer.process.tid == tid;
        return;
    }
    self->saw_a_stack |= look.stack.count > 0;
    self->first_refusal = self->first_refusal ? self->first_refusal : look.remark;
    name_subject(&self->base, &subject, look.label.name);
    struct kept_look kept = keep_look(&self->base, &subject, &look, true);
    *MUST_APPEND(self->sightings, self->count) =
        (struct sighting){subject, look.clock, look.cause, kept, now_ns(), look.blocked};
}

static void look_at_all(struct collector *collector)
{
    struct stacks_collector *self = (struct stacks_collector *)collector;
    self->observer.observatory = collector->setup->settings;
    equip_observer(collector, &self->observer);
    address_space_poll_jit(collector->space, now_ns());
    struct pid_list threads;
    procfs_list(&threads, "/proc/%d/task", collector->pid);
    for (size_t i = 0; i < threads.count; i++)
        look_at(self, threads.ids[i]);
    pid_list_free(&threads);
    report_force(collector, &self->observer);
    /* After an exec, the stacks may have been read against the maps of the old program. */
    perch_error *end = process_check(&self->observer.process);
    if (perch_error_code(end) == PERCH_ERROR_EXECED) {
        self->count = 0;
        self->saw_a_stack = false;
        self->first_refusal = "it replaced itself with another program; look again";
    }
    perch_error_free(end);
}

/* A thread wakes every few milliseconds to ask for the GIL, and yet stays in that wait. */
static bool is_behind_gil(const struct stacks_collector *self, const struct sighting *waiter)
{
    for (size_t i = 0; waiter->kept.state == STATE_GIL && i < self->count; i++) {
        const struct sighting *other = &self->sightings[i];
        if (other->kept.holds_gil && other->subject.handle.tid == waiter->cause.holder_tid)
            return other->blocked && thread_has_not_run(&other->subject.handle, &other->clock);
    }
    return false;
}

static uint64_t check_and_count(struct collector *collector)
{
    struct stacks_collector *self = (struct stacks_collector *)collector;
    for (size_t i = 0; i < self->count; i++) {
        const struct sighting *seen = &self->sightings[i];
        struct raw_sample sample = {
            .time = seen->time, .tid = seen->subject.handle.tid, .count = 1};
        sample.unmoved = is_behind_gil(self, seen) ||
                         (seen->blocked && look_still_holds(&self->observer, &seen->subject,
                                                            &seen->clock, &seen->cause));
        count_look(collector, &seen->kept, &sample);
    }
    self->count = 0;
    return SECOND;
}

static void finish(struct collector *collector)
{
    const struct stacks_collector *self = (struct stacks_collector *)collector;
    if (self->exited)
        collector_note(collector, "%zu thread%s exited before perch could read %s", self->exited,
                       self->exited == 1 ? "" : "s", self->exited == 1 ? "it" : "them");
}

static perch_error *verdict(struct collector *collector)
{
    const struct stacks_collector *self = (struct stacks_collector *)collector;
    if (self->saw_a_stack)
        return NULL;
    if (!self->first_refusal)
        return error_new(PERCH_ERROR_EXITED, "process %d exited before perch could read it",
                         collector->pid);
    return error_new(PERCH_ERROR_BUSY, "no thread of process %d could be read: %s", collector->pid,
                     self->first_refusal);
}

static void release(struct collector *collector)
{
    struct stacks_collector *self = (struct stacks_collector *)collector;
    process_close(&self->observer.process);
    free(self->sightings);
}

const struct collector_kind stacks_kind = {.name = "stacks",
                                           .size = sizeof(struct stacks_collector),
                                           .unwinds = true,
                                           .start = start,
                                           .open = look_at_all,
                                           .take = check_and_count,
                                           .finish = finish,
                                           .verdict = verdict,
                                           .release = release};
