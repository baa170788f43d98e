#include "collect/unwinding.h"

#include "collect/naming.h"

struct known_code {
    struct store *store;
    struct table stacks, waits; /* those that the writer has been sent */
    struct native_stack scratch;
    double counted_weight;
    struct naming *naming; /* the writer's half */
};

struct known_code *known_code_new(void)
{
    struct known_code *code = must_have(calloc(1, sizeof *code));
    code->store = store_new();
    code->naming = naming_new();
    return code;
}

void known_code_free(struct known_code *code)
{
    if (!code)
        return;
    naming_free(code->naming);
    store_free(code->store);
    table_free(&code->stacks);
    table_free(&code->waits);
    free(code);
}

struct store *collector_store(const struct collector *collector)
{
    return collector->setup->code->store;
}

void collector_free_space(struct collector *collector)
{
    if (!collector->space)
        return;
    const char *advice = address_space_advice(collector->space);
    if (advice && collector->opened_at)
        collector_note(collector, "%s", advice);
    address_space_free(collector->space);
    collector->space = NULL;
}

void collector_reset_space(struct collector *collector)
{
    collector_free_space(collector);
    collector->space = address_space_new(collector_store(collector), collector->pid);
}

/* False if the set had it already. */
static bool add_to_set(struct table *set, uint64_t key)
{
    size_t before = set->count;
    table_add(set, key);
    return set->count > before;
}

/* ---- Stacks ---- */

struct new_stack {
    uint64_t key;
    bool truncated;
    const struct location *locations[MOST_FRAMES];
};

static void write_stack(struct collector *collector, const void *bytes, size_t size)
{
    const char *start = bytes;
    struct new_stack head;
    size_t head_size = offsetof(struct new_stack, locations);
    memcpy(&head, start, head_size);
    naming_add_stack(collector->setup->code->naming, collector, head.key,
                     (const void *)(start + head_size), (size - head_size) / sizeof(void *),
                     head.truncated);
}

uint64_t collector_keep_stack(struct collector *collector, const struct native_stack *stack)
{
    bool truncated = stack->end != UNWIND_WHOLE;
    uint64_t key = 1 + truncated;
    /* Once generated code has got its name, a stack through it counts as a new one. */
    for (size_t i = 0; i < stack->count; i++) {
        const struct location *location = stack->frames[i].location;
        key = table_key(key, (uint64_t)location->id << 1 | location_awaits_name(location));
    }
    if (!add_to_set(&collector->setup->code->stacks, key))
        return key;
    struct new_stack job = {key, truncated, {0}};
    for (size_t i = 0; i < stack->count; i++)
        job.locations[i] = stack->frames[i].location;
    collector_post(collector, write_stack, &job,
                   offsetof(struct new_stack, locations) + stack->count * sizeof(void *));
    return key;
}

uint64_t collector_keep_location(struct collector *collector, const struct location *location)
{
    struct native_stack *stack = &collector->setup->code->scratch;
    stack->count = 1;
    stack->end = UNWIND_WHOLE;
    stack->frames[0] = (struct native_frame){.location = location};
    return collector_keep_stack(collector, stack);
}

uint64_t collector_unwind(struct collector *collector, const struct raw_sample *sample)
{
    struct native_stack *stack = &collector->setup->code->scratch;
    struct thread_snapshot snapshot = sample->snapshot;
    snapshot.time_ns = sample->time;
    unwind_stack(collector->space, &snapshot, stack);
    while (stack->end == UNWIND_NOT_CODE && sample->find_code &&
           sample->find_code(sample->source, stack->stray_address))
        unwind_stack(collector->space, &snapshot, stack);
    const struct collector *attached = collector->origin ? collector->origin : collector;
    if (sample->python)
        python_merge(attached->python.interpreter, collector_store(collector), sample->python,
                     sample->python_size, stack);
    return collector_keep_stack(collector, stack);
}

const struct native_stack *collector_latest_stack(const struct collector *collector)
{
    return &collector->setup->code->scratch;
}

int64_t collector_frame(const struct collector *collector, uint64_t stack)
{
    return naming_find(collector->setup->code->naming, stack);
}

/* ---- Waits ---- */

enum { WAIT_TEXTS = 5, LONGEST_WAIT_TEXT = PATH_MAX };

struct new_wait {
    uint64_t key, address;
    int64_t holder_pid, holder_tid;
    int32_t timed;
    int32_t offsets[WAIT_TEXTS]; /* into the text; -1 for NULL */
    char text[];
};

static void write_wait(struct collector *collector, const void *bytes, size_t size)
{
    (void)size;
    const struct new_wait *wait = bytes;
    const char *texts[WAIT_TEXTS];
    for (size_t i = 0; i < WAIT_TEXTS; i++)
        texts[i] = wait->offsets[i] < 0 ? NULL : wait->text + wait->offsets[i];
    struct wait_reason reason = {.call = texts[0],
                                 .kind = texts[1],
                                 .object = texts[2],
                                 .kernel_stack = texts[3],
                                 .remark = texts[4],
                                 .address = wait->address,
                                 .timed = wait->timed,
                                 .holder_pid = wait->holder_pid,
                                 .holder_tid = wait->holder_tid};
    naming_add_wait(collector->setup->code->naming, collector, wait->key, &reason);
}

uint64_t collector_keep_wait(struct collector *collector, const struct wait_reason *reason)
{
    const char *texts[WAIT_TEXTS] = {reason->call, reason->kind, reason->object,
                                     reason->kernel_stack, reason->remark};
    AUTO_FREE struct new_wait *wait =
        must_have(malloc(sizeof *wait + (size_t)WAIT_TEXTS * LONGEST_WAIT_TEXT));
    *wait = (struct new_wait){.address = reason->address,
                              .holder_pid = reason->holder_pid,
                              .holder_tid = reason->holder_tid,
                              .timed = reason->timed};
    size_t used = 0;
    for (size_t i = 0; i < WAIT_TEXTS; i++) {
        wait->offsets[i] = texts[i] ? (int32_t)used : -1;
        if (!texts[i])
            continue;
        size_t length = strnlen(texts[i], LONGEST_WAIT_TEXT - 1);
        memcpy(wait->text + used, texts[i], length);
        wait->text[used + length] = '\0';
        used += length + 1;
    }
    wait->key = table_key(hash_bytes(HASH_SEED, wait, sizeof *wait + used), 0);
    if (add_to_set(&collector->setup->code->waits, wait->key))
        collector_post(collector, write_wait, wait, sizeof *wait + used);
    return wait->key;
}

/* ---- Samples ---- */

struct counted_sample {
    uint64_t stack, wait, time;
    double count, weight;
    pid_t tid;
    uint8_t state;
    bool holds_gil, unmoved;
};

static void write_sample(struct collector *collector, const void *bytes, size_t size)
{
    (void)size;
    const struct counted_sample *sample = bytes;
    const struct naming *naming = collector->setup->code->naming;
    recording_add_sample(
        collector->recording,
        &(struct new_sample){.process = collector->process,
                             .tid = sample->tid,
                             .frame = naming_find(naming, sample->stack),
                             .time_ns = collector_unix_time(collector, sample->time),
                             .count = sample->count,
                             .weight = sample->weight,
                             .state = (enum thread_state)sample->state,
                             .wait = naming_find(naming, sample->wait),
                             .holds_gil = sample->holds_gil,
                             .unmoved = sample->unmoved});
}

void collector_count(struct collector *collector, uint64_t stack, const struct raw_sample *sample)
{
    struct counted_sample job = {
        stack,       sample->wait,           sample->time,      sample->count,  sample->weight,
        sample->tid, (uint8_t)sample->state, sample->holds_gil, sample->unmoved};
    collector->setup->code->counted_weight += sample->weight;
    collector_post(collector, write_sample, &job, sizeof job);
}

static void write_unsampled(struct collector *collector, const void *bytes, size_t size)
{
    (void)size;
    const struct counted_sample *sample = bytes;
    uint32_t place = recording_place(collector->recording,
                                     &(struct code_place){.symbol = "[unsampled]", .library = ""});
    recording_add_sample(
        collector->recording,
        &(struct new_sample){.process = collector->process,
                             .tid = sample->tid,
                             .frame = recording_stack(collector->recording, &place, 1, false),
                             .time_ns = collector_unix_time(collector, sample->time),
                             .count = sample->weight / (double)collector->interval,
                             .weight = sample->weight});
}

void collector_count_unsampled(struct collector *collector, pid_t tid, uint64_t weight)
{
    struct counted_sample job = {.time = collector->closed_at ? collector->closed_at : now_ns(),
                                 .weight = (double)weight,
                                 .tid = tid};
    collector->setup->code->counted_weight += job.weight;
    collector_post(collector, write_unsampled, &job, sizeof job);
}

double collector_counted_weight(const struct collector *collector)
{
    return collector->setup->code->counted_weight;
}

void collector_take_sample(void *collector, struct raw_sample *sample)
{
    collector_count(collector, collector_unwind(collector, sample), sample);
}
