#include "collect/collector.h"

#include "base/text.h"
#include "collect/nursery.h"
#include "collect/unwinding.h"
#include "collect/writer.h"
#include "process/job.h"
#include "wire/stream.h"

#include <stdarg.h>
#include <sys/utsname.h>

const char *host_name(void)
{
    static struct utsname names;
    if (!names.nodename[0] && uname(&names) == 0)
        text_clean(names.nodename);
    return names.nodename;
}

static void read_command(struct collector *collector)
{
    size_t length = 0;
    AUTO_FREE char *words =
        procfs_read(&length, "/proc/%d/cmdline", procfs_live_thread(collector->pid));
    while (length && (!words[length - 1] || words[length - 1] == ' '))
        length--;
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)words[i] < ' ')
            words[i] = ' ';
    if (length)
        text_copy(collector->command, sizeof collector->command, words, length);
}

void collector_describe(struct collector *collector)
{
    struct task_stat stat = {0};
    procfs_stat(collector->pid, &stat);
    collector->start_time = stat.start_time;
    collector->is_forked = stat.forked_without_exec;
    /* An orphan's true parent may be known already. */
    collector->parent = collector->parent ? collector->parent : stat.parent;
    long rank = job_rank_of(collector->pid);
    collector->rank = rank < 0 ? collector->rank : rank;
    read_command(collector);
    char link[64], path[PATH_MAX];
    snprintf(link, sizeof link, "/proc/%d/exe", procfs_live_thread(collector->pid));
    ssize_t length = readlink(link, path, sizeof path);
    if (length <= 0)
        return;
    free(collector->program);
    collector->program = must_have(strndup(path, (size_t)length));
}

struct collector *collector_new(const struct collector_setup *setup,
                                const struct collector_kind *kind, pid_t pid)
{
    struct collector *collector = must_have(calloc(1, kind->size));
    *collector = (struct collector){.setup = setup,
                                    .kind = kind,
                                    .pid = pid,
                                    .rank = -1,
                                    .image.memory_fd = -1,
                                    .engine = "hooks",
                                    .force = FORCE_READ};
    return collector;
}

void collector_copy_parent(struct collector *collector, const struct collector *parent)
{
    collector->parent = parent->pid;
    collector->rank = parent->rank;
    memcpy(collector->command, parent->command, sizeof collector->command);
    collector->program = parent->program ? must_have(strdup(parent->program)) : NULL;
    if (parent->space)
        collector->space = address_space_fork(parent->space, collector->pid);
    else
        collector_reset_space(collector);
}

enum response collector_await_settling(const struct collector_setup *setup,
                                       const struct relative *relative)
{
    (void)setup;
    return relative_has_settled(relative, IDLE_WORKER_AGE) ? RESPONSE_START : RESPONSE_LATER;
}

/* Until then, a new program lacks its libraries, of which one may be Python. */
static void await_loader(const struct collector *collector)
{
    enum { LONGEST_WAIT_MS = 500 };
    struct timeouts timeouts = timeouts_of(LONGEST_WAIT_MS, NULL, NULL);
    struct target target;
    error_discard(target_open(&target, collector->pid, &timeouts));
    target_close(&target);
}

perch_error *collector_start(const struct collector_setup *setup, struct member *member,
                             const struct perch_attach_options *options, struct borrow *held)
{
    perch_error *error = process_identify(member->pid);
    if (error)
        return error_as_refusal(error);
    struct collector *collector = member->state = collector_new(setup, setup->kind, member->pid);
    collector->options = *options;
    collector->held = held;
    collector->is_late = member->is_late;
    collector->is_covered = member->is_covered;
    /* Where this is refused, the kind's own start says why. */
    error_discard(process_open(&collector->image, member->pid));
    if (member->is_late)
        await_loader(collector);
    collector_describe(collector);
    collector_find_python(collector);
    error = collector->kind->start(collector);
    /* What has been said of the process must be true of the program that is recorded. */
    if (!error && member->is_late && collector->image.memory_fd >= 0)
        error = process_check(&collector->image);
    if (error) {
        error_discard(collector_stop(member->run, member));
        collector_free(collector);
        member->state = NULL;
    }
    return error;
}

void collector_prepare(struct run *run, struct member *member)
{
    (void)run;
    struct collector *collector = member->state;
    if (!collector->kind->unwinds || !collector->setup->code)
        return;
    collector_reset_space(collector);
    address_space_read(collector->space);
}

/* It has a row even if it is never seen to do anything. */
static void name_main_thread(struct collector *collector)
{
    char name[64];
    if (procfs_read_line(name, sizeof name, "/proc/%d/comm", collector->pid))
        collector_name_thread(collector, collector->pid, name);
}

static void switch_tool(const struct collector *collector, bool open)
{
    struct stream_head *head = collector->stream;
    if (head)
        head->open = open;
}

void collector_open_at(struct collector *collector, uint64_t time)
{
    collector->opened_at = time;
    collector->unix_offset = unix_time_ns() - now_ns();
    writer_add(collector->setup->writer, collector);
}

void collector_open(struct run *run, struct member *member)
{
    (void)run;
    struct collector *collector = member->state;
    if (!collector->setup->writer)
        return;
    if (collector->kind->find_predecessor)
        collector->predecessor = collector->kind->find_predecessor(collector);
    collector_open_at(collector,
                      collector->predecessor ? collector->predecessor->opened_at : now_ns());
    name_main_thread(collector);
    if (collector->nursery)
        nursery_open(collector);
    switch_tool(collector, true);
    if (collector->kind->open)
        collector->kind->open(collector);
}

uint64_t collector_take(struct run *run, struct member *member)
{
    (void)run;
    struct collector *collector = member->state;
    if (!collector->kind->take)
        return SECOND;
    if (writer_is_swamped(collector->setup->writer))
        return DRAIN_INTERVAL;
    uint64_t delay = collector->kind->take(collector);
    collector_name_python_threads(collector);
    return delay;
}

static perch_error *note_end(struct collector *collector, perch_error *error)
{
    if (perch_error_code(error) == PERCH_ERROR_EXITED)
        collector->end = END_EXIT;
    if (perch_error_code(error) == PERCH_ERROR_EXECED)
        collector->end = END_EXEC;
    return error;
}

static perch_error *execed(struct collector *collector)
{
    return note_end(collector, error_new(PERCH_ERROR_EXECED, "process %d has begun another program",
                                         collector->pid));
}

perch_error *collector_poll(struct run *run, struct member *member)
{
    (void)run;
    struct collector *collector = member->state;
    struct task_stat stat;
    if (collector->end == END_EXEC)
        return execed(collector);
    if (collector->attachment)
        return note_end(collector, perch_attachment_poll(collector->attachment));
    /* A child of vfork has its parent's memory, which outlasts its exec. */
    if (collector->image.memory_fd >= 0 && !(collector->is_late && collector->is_forked))
        return note_end(collector, process_check(&collector->image));
    if (procfs_stat(collector->pid, &stat) && stat.start_time == collector->start_time &&
        (!stat.exiting || procfs_live_thread(collector->pid)))
        return collector->is_forked && !stat.forked_without_exec ? execed(collector) : NULL;
    return note_end(collector,
                    error_new(PERCH_ERROR_EXITED, "process %d has exited", collector->pid));
}

static const struct {
    size_t flag;
    const char *text;
} hook_notes[] = {
    {offsetof(struct stream_head, called_unhooked),
     "some imports were left to the loader, and so were not traced at their first call; up to "
     "0.1 s of their calls are missing"},
    {offsetof(struct stream_head, free_looked_up),
     "the program looked up free with dlsym, as ctypes does; blocks that it frees through that "
     "pointer are shown as live"},
    {offsetof(struct stream_head, has_second_definition),
     "some modules are bound to a second definition of malloc, mmap or their kin, such as a "
     "plug-in's own; their calls of it are missing"},
    {offsetof(struct stream_head, avoids_exceptions),
     "the program has its own dl_iterate_phdr, or under trace an LLVM libunwind before 14, so an "
     "exception might not pass perch's hooks: trace counts calls without timing them, and heap "
     "leaves out an allocator's own operator new"},
    {offsetof(struct stream_head, avoids_loader),
     "calls into some modules are counted but not timed: their imports of dlopen or dlsym could "
     "not be hooked, as under LD_AUDIT, and the loader must see the real caller"},
    {offsetof(struct stream_head, left_unbound),
     "some imports from an allocator could be hooked only 0.1 s after their first call, as under "
     "LD_AUDIT or where a plug-in brings its own; calls until then, and any frees among those, "
     "are missing"},
};

static void note_gaps_in_hooks(struct collector *collector)
{
    const struct stream_head *head = collector->attachment ? collector->attachment->stream : NULL;
    uint32_t count = head ? head->hooked_late : 0;
    if (count)
        collector_note(collector,
                       "libraries that were loaded with no dlsym after them (%u) were hooked up to "
                       "20 ms late; their first calls, and any frees among those, are missing",
                       count);
    for (size_t i = 0; head && i < COUNT_OF(hook_notes); i++)
        if (*(const _Atomic uint32_t *)(const void *)((const char *)head + hook_notes[i].flag))
            collector_note(collector, "%s", hook_notes[i].text);
}

void collector_close(struct run *run, struct member *member)
{
    (void)run;
    struct collector *collector = member->state;
    switch_tool(collector, false);
    collector->closed_at = now_ns();
    note_gaps_in_hooks(collector);
    if (collector->opened_at && collector->kind->close)
        collector->kind->close(collector);
}

perch_error *collector_stop(struct run *run, struct member *member)
{
    (void)run;
    struct collector *collector = member->state;
    perch_error *error = collector->kind->stop ? collector->kind->stop(collector) : NULL;
    return error_first(error, collector->attachment ? perch_detach(collector->attachment) : NULL);
}

/* A hostile target could keep refilling its buffers after the detach. */
static void take_the_rest(struct collector *collector)
{
    enum { MOST_FINAL_TAKES = 2000 };
    for (int round = 0; round < MOST_FINAL_TAKES && !collector->kind->take(collector); round++)
        if (writer_is_swamped(collector->setup->writer))
            error_discard(writer_flush(collector->setup->writer));
}

void collector_retire(struct member *member)
{
    struct collector *collector = member->state;
    member->state = NULL;
    if (!collector || !collector->opened_at) {
        collector_free(collector);
        return;
    }
    if (collector->kind->take)
        take_the_rest(collector);
    if (collector->kind->finish)
        collector->kind->finish(collector);
    collector_finish_python(collector);
    /* A child that is admitted later starts from it. */
    if (!collector->holders)
        collector_free_space(collector);
    writer_retire(collector->setup->writer, collector);
}

void collector_free(struct collector *collector)
{
    if (!collector || atomic_fetch_sub(&collector->holders, 1))
        return;
    collector_free_space(collector);
    if (collector->kind->release)
        collector->kind->release(collector);
    perch_attachment_free(collector->attachment);
    process_close(&collector->image);
    collector_free_python(collector);
    for (size_t i = 0; i < COUNT_OF(collector->threads); i++)
        table_free(&collector->threads[i].ids);
    free(collector->program);
    free(collector);
}

const struct process *collector_process(const struct collector *collector)
{
    return collector->attachment ? &collector->attachment->target.process : &collector->image;
}

static struct known_threads *threads_of(struct collector *collector)
{
    return &collector->threads[writer_is_caller(collector->setup->writer)];
}

static uint64_t thread_key(pid_t tid, bool inner)
{
    return (uint64_t)(uint32_t)tid << 2 | (uint64_t)inner << 1 | 1;
}

struct thread_name {
    pid_t tid;
    char text[64];
};

static void write_thread_name(struct collector *collector, const void *bytes, size_t size)
{
    (void)size;
    const struct thread_name *name = bytes;
    recording_name_thread(collector->recording, collector->process, name->tid, name->text);
}

void collector_name_thread(struct collector *collector, pid_t tid, const char *text)
{
    struct thread_name name = {.tid = tid};
    text_copy(name.text, sizeof name.text, text, strlen(text));
    collector_post(collector, write_thread_name, &name, sizeof name);
}

/* The entry for an inner id keeps a hash of the last name. */
void collector_rename_threads(struct collector *collector,
                              const char *(*name_of)(void *context, pid_t inner_tid), void *context)
{
    const struct table *ids = &collector->threads->ids;
    for (size_t i = 0; i < ids->capacity; i++) {
        struct entry *entry = &ids->entries[i];
        pid_t tid = (pid_t)(entry->key >> 2);
        const char *name = entry->key == thread_key(tid, true) ? name_of(context, tid) : NULL;
        uint64_t hash = name ? hash_bytes(HASH_SEED, name, strlen(name)) : 0;
        if (name && hash != entry->extra) {
            entry->extra = hash;
            collector_name_thread(collector, (pid_t)entry->value, name);
        }
    }
}

static bool learn_thread(struct collector *collector, pid_t tid)
{
    struct task_status status;
    if (!procfs_status(tid, &status) || status.process != collector->pid)
        return false;
    struct entry *entry = table_add(&threads_of(collector)->ids, thread_key(tid, false));
    entry->value = (uint64_t)tid;
    entry->extra = strcmp(status.name, AGENT_NAME) == 0;
    table_add(&threads_of(collector)->ids, thread_key(status.inner_id, true))->value =
        (uint64_t)tid;
    collector_name_thread(collector, tid, status.name);
    return status.inner_id == tid;
}

/* In a container, only a look at every thread tells which one has a given id there. */
static void learn_new_threads(struct collector *collector)
{
    if (now_ns() - threads_of(collector)->listed_at < 10 * MILLISECOND)
        return;
    struct pid_list threads;
    procfs_list(&threads, "/proc/%d/task", collector->pid);
    for (size_t i = 0; i < threads.count; i++)
        if (!table_find(&threads_of(collector)->ids, thread_key(threads.ids[i], false)))
            learn_thread(collector, threads.ids[i]);
    pid_list_free(&threads);
    threads_of(collector)->listed_at = now_ns();
}

pid_t collector_thread(struct collector *collector, pid_t tid, bool inner)
{
    if (tid <= 0)
        return 0;
    if (!table_find(&threads_of(collector)->ids, thread_key(tid, inner)) &&
        !learn_thread(collector, tid) && inner)
        learn_new_threads(collector);
    /* A thread that has already gone keeps the id that it came with. */
    struct entry *entry = table_add(&threads_of(collector)->ids, thread_key(tid, inner));
    if (!entry->value)
        entry->value = (uint64_t)tid;
    return (pid_t)entry->value;
}

bool collector_is_agent(struct collector *collector, pid_t tid)
{
    const struct entry *entry = table_find(&threads_of(collector)->ids, thread_key(tid, false));
    return entry && entry->extra;
}

static void write_note(struct collector *collector, const void *text, size_t size)
{
    (void)size;
    recording_add_note(collector->recording, collector->process, text);
}

void collector_note(struct collector *collector, const char *format, ...)
{
    char text[2048];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    collector_post(collector, write_note, text, strlen(text) + 1);
}

void collector_post(struct collector *collector, writer_job *job, const void *bytes, size_t size)
{
    writer_post(collector->setup->writer, collector, job, bytes, size);
}

int64_t collector_unix_time(const struct collector *collector, uint64_t monotonic)
{
    return (int64_t)(monotonic + collector->unix_offset);
}
