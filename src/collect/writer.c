#include "collect/writer.h"

#define SAVE_INTERVAL (400 * MILLISECOND)
#define WAKING_BACKLOG (256 * KIB)
#define LARGEST_BACKLOG (32 * MIB)

/* A hostile target could keep refilling its buffers after the detach. */
enum { MOST_FINAL_COPIES = 2000 };

struct job_head {
    writer_job *job;
    struct collector *collector;
    size_t size;
};

struct job_list {
    char *bytes; /* each job's head, and then its bytes, padded to whole words */
    size_t used, capacity;
};

struct writer {
    pthread_t thread;
    _Atomic uint32_t calls; /* goes up to wake the thread */
    _Atomic uint32_t flushes_wanted, flushes_done;
    _Atomic bool ending;
    _Atomic size_t bytes_posted, bytes_in_hand;

    pthread_mutex_t lock; /* for these two */
    struct job_list posted;
    perch_error *error;

    /* The rest is the thread's own. */
    struct recording *recording;
    writer_observer *observer;
    void *context;
    uint64_t observe_at;
    struct job_list taken;
    struct collector **collectors;
    size_t count;
    struct verdicts verdicts;
};

static void wake(struct writer *writer)
{
    writer->calls++;
    futex_wake(&writer->calls);
}

static size_t job_size(size_t payload)
{
    return sizeof(struct job_head) + align_up(payload, sizeof(uint64_t));
}

bool writer_is_caller(const struct writer *writer)
{
    return writer && pthread_equal(pthread_self(), writer->thread);
}

void writer_post(struct writer *writer, struct collector *collector, writer_job *job,
                 const void *bytes, size_t size)
{
    if (writer_is_caller(writer)) {
        job(collector, bytes, size);
        return;
    }
    pthread_mutex_lock(&writer->lock);
    struct job_list *list = &writer->posted;
    size_t before = list->used, after = list->used += job_size(size);
    if (after > list->capacity)
        list->bytes = must_have(realloc(list->bytes, list->capacity = 2 * after));
    struct job_head head = {job, collector, size};
    memcpy(list->bytes + before, &head, sizeof head);
    if (size)
        memcpy(list->bytes + before + sizeof head, bytes, size);
    atomic_store_explicit(&writer->bytes_posted, after, memory_order_relaxed);
    pthread_mutex_unlock(&writer->lock);
    if (before < WAKING_BACKLOG && after >= WAKING_BACKLOG)
        wake(writer);
}

bool writer_is_swamped(const struct writer *writer)
{
    return writer->bytes_posted + writer->bytes_in_hand > LARGEST_BACKLOG;
}

static void do_jobs(struct writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    struct job_list list = writer->posted;
    writer->posted = writer->taken;
    writer->bytes_in_hand = list.used;
    writer->bytes_posted = 0;
    pthread_mutex_unlock(&writer->lock);
    for (size_t at = 0; at < list.used;) {
        struct job_head head;
        memcpy(&head, list.bytes + at, sizeof head);
        head.job(head.collector, list.bytes + at + sizeof head, head.size);
        at += job_size(head.size);
        atomic_store_explicit(&writer->bytes_in_hand, list.used - at, memory_order_relaxed);
    }
    writer->taken = (struct job_list){list.bytes, 0, list.capacity};
}

static void commit(struct writer *writer)
{
    perch_error *error = recording_commit(writer->recording);
    pthread_mutex_lock(&writer->lock);
    writer->error = error_first(writer->error, error);
    pthread_mutex_unlock(&writer->lock);
}

static void add_process(struct collector *collector, const void *bytes, size_t size)
{
    (void)bytes, (void)size;
    struct writer *writer = collector->setup->writer;
    *(struct collector **)must_have(
        array_append(&writer->collectors, &writer->count, sizeof(void *))) = collector;
    collector->recording = writer->recording;
    if (collector->predecessor) {
        collector->process = collector->predecessor->process;
        recording_set_engine(writer->recording, collector->process, collector->engine);
        return;
    }
    struct process_start start = {.kind = collector->kind->name,
                                  .engine = collector->engine,
                                  .host = host_name(),
                                  .command = collector->command,
                                  .program = collector->program,
                                  .pid = collector->pid,
                                  .parent_pid = collector->parent,
                                  .rank = collector->rank,
                                  .start_ns = collector_unix_time(collector, collector->opened_at),
                                  .pause_ns = (int64_t)collector->pause_ns,
                                  .interval = (int64_t)collector->interval,
                                  .has_timeline = collector->has_timeline,
                                  .force = collector->force};
    collector->process = recording_add_process(writer->recording, &start);
}

void writer_add(struct writer *writer, struct collector *collector)
{
    writer_post(writer, collector, add_process, NULL, 0);
}

static void save_process(struct collector *collector, bool last)
{
    if (collector->kind->save)
        collector->kind->save(collector, last);
    uint64_t end = collector->closed_at ? collector->closed_at : now_ns();
    struct process_progress progress = {.duration_ns = (int64_t)(end - collector->opened_at),
                                        .dropped = (int64_t)collector->dropped,
                                        .complete = last,
                                        .end = collector->end,
                                        .force = collector->force,
                                        .pause_ns = (int64_t)collector->pause_ns};
    recording_update_process(collector->recording, collector->process, &progress);
}

static void retire_process(struct collector *collector, const void *bytes, size_t size)
{
    (void)bytes, (void)size;
    struct writer *writer = collector->setup->writer;
    const struct collector_kind *kind = collector->kind;
    for (int round = 0; kind->copy && round < MOST_FINAL_COPIES && kind->copy(collector); round++)
        commit(writer);
    save_process(collector, true);
    perch_error *verdict = kind->verdict ? kind->verdict(collector) : NULL;
    writer->verdicts.any_good |= !verdict && !collector->origin;
    writer->verdicts.first_bad = error_first(writer->verdicts.first_bad, verdict);
    size_t index = 0;
    while (writer->collectors[index] != collector)
        index++;
    writer->collectors[index] = writer->collectors[--writer->count];
    collector_free(collector);
}

void writer_retire(struct writer *writer, struct collector *collector)
{
    bool has_slot = collector->origin;
    writer_post(writer, collector, retire_process, NULL, 0);
    /* Another child may need its slot. */
    if (has_slot)
        wake(writer);
}

/* Returns the time until the next call. */
static uint64_t copy_all(struct writer *writer)
{
    uint64_t delay = SAVE_INTERVAL;
    for (size_t i = 0; i < writer->count; i++) {
        struct collector *collector = writer->collectors[i];
        if (collector->kind->copy)
            delay = collector->kind->copy(collector) ? 0 : MIN(delay, DRAIN_INTERVAL);
    }
    return delay;
}

/* A live view reads the whole recording, so a large one is shown less often. */
static void call_observer(struct writer *writer)
{
    enum { REST_PER_WORK = 20 };
    uint64_t before = now_ns();
    if (writer->error || !writer->count || !writer->observer || before < writer->observe_at)
        return;
    writer->observer(writer->context, writer->recording);
    writer->observe_at = before + (now_ns() - before) * REST_PER_WORK;
}

static void *write_until_the_end(void *argument)
{
    struct writer *writer = argument;
    for (uint64_t save_at = now_ns() + SAVE_INTERVAL;;) {
        uint32_t calls = writer->calls, flushes = writer->flushes_wanted;
        bool ending = writer->ending;
        do_jobs(writer);
        if (ending)
            return NULL;
        if (flushes != writer->flushes_done) {
            commit(writer);
            writer->flushes_done = flushes;
            futex_wake(&writer->flushes_done);
        }
        uint64_t delay = copy_all(writer), now = now_ns();
        if (now < save_at) {
            if (delay)
                futex_wait(&writer->calls, calls, MIN(delay, save_at - now));
            continue;
        }
        save_at = now + SAVE_INTERVAL;
        for (size_t i = 0; i < writer->count; i++)
            save_process(writer->collectors[i], false);
        commit(writer);
        call_observer(writer);
    }
}

perch_error *writer_start(struct writer **result, struct recording *recording,
                          writer_observer *observer, void *context)
{
    struct writer *writer = must_have(malloc(sizeof *writer));
    *writer = (struct writer){.lock = PTHREAD_MUTEX_INITIALIZER,
                              .recording = recording,
                              .observer = observer,
                              .context = context};
    perch_error *error = thread_start(&writer->thread, write_until_the_end, writer);
    if (error)
        free(writer);
    else
        *result = writer;
    return error;
}

perch_error *writer_status(struct writer *writer)
{
    if (!writer)
        return NULL;
    pthread_mutex_lock(&writer->lock);
    const perch_error *own = writer->error;
    perch_error *error =
        own ? error_new(perch_error_code(own), "%s", perch_error_message(own)) : NULL;
    pthread_mutex_unlock(&writer->lock);
    return error;
}

perch_error *writer_flush(struct writer *writer)
{
    uint32_t wanted = ++writer->flushes_wanted;
    wake(writer);
    for (uint32_t done; (done = writer->flushes_done) != wanted;)
        futex_wait(&writer->flushes_done, done, 0);
    return writer_status(writer);
}

struct verdicts writer_finish(struct writer *writer)
{
    if (!writer)
        return (struct verdicts){0};
    writer->ending = true;
    wake(writer);
    pthread_join(writer->thread, NULL);
    struct verdicts verdicts = writer->verdicts;
    perch_error_free(writer->error);
    free(writer->posted.bytes);
    free(writer->taken.bytes);
    free(writer->collectors);
    free(writer);
    return verdicts;
}
