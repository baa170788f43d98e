/*
 * Writes a recording through the same calls as the sources, from lines on stdin: see composing.py.
 * Tests get exact contents this way, and an hour's samples in seconds.
 */
#include "recording/writer.h"

#include <fcntl.h>
#include <stdio.h>

#define START INT64_C(1700000000000000000)

enum { MOST_FRAMES = 256, MOST_BLOCKS = 10000 };

static struct recording recording;
static int64_t process;
static char *rest;
static uint64_t blocks[MOST_BLOCKS];
static size_t block_count;

static const char *word(void)
{
    return rest ? strsep(&rest, "\t") : "";
}

static int64_t number(void)
{
    return strtoll(word(), NULL, 10);
}

/* The rest of the line: for each frame, innermost first, its symbol, path, file and line. */
static int64_t stack(void)
{
    uint32_t places[MOST_FRAMES];
    size_t count = 0;
    while (rest && count < MOST_FRAMES) {
        struct code_place place = {.symbol = word()};
        place.path = word();
        place.file = word();
        place.line = number();
        place.language = ends_with(place.file, ".py") ? LANGUAGE_PYTHON : LANGUAGE_NATIVE;
        place.library = file_name(*place.path ? place.path : place.file);
        place.build_id = *place.path ? "b1d" : NULL;
        place.offset = *place.path ? 0x1000 + (uint64_t)place.line : 0;
        places[count++] = recording_place(&recording, &place);
    }
    return recording_stack(&recording, places, count, false);
}

static void add_process(void)
{
    struct process_start start = {.kind = word(),
                                  .engine = "test",
                                  .host = "node1",
                                  .command = "./app",
                                  .parent_pid = 1,
                                  .start_ns = START,
                                  .force = FORCE_READ};
    start.pid = number();
    start.rank = number();
    start.interval = number();
    start.has_timeline = number();
    process = recording_add_process(&recording, &start);
    recording_update_process(
        &recording, process,
        &(struct process_progress){.duration_ns = number(), .complete = true, .end = END_EXIT});
}

static void name_thread(void)
{
    int64_t tid = number();
    recording_name_thread(&recording, process, tid, word());
}

static void add_sample(void)
{
    struct new_sample sample = {.process = process, .tid = number(), .count = 1};
    sample.time_ns = START + number();
    sample.weight = (double)number();
    sample.live = number();
    sample.state = term_of(state_words, STATES, word());
    const char *object = word();
    if (*object)
        sample.wait =
            recording_wait(&recording, &(struct wait_reason){.call = "read", .object = object});
    sample.frame = stack();
    blocks[block_count++ % MOST_BLOCKS] = recording_add_sample(&recording, &sample);
}

static void free_block(void)
{
    uint64_t block = blocks[(uint64_t)number() % MOST_BLOCKS];
    recording_change_live(&recording, block, -1, -(double)number());
}

static int64_t function(void)
{
    return recording_function(&recording, word(), "libc.so.6");
}

static void add_calls(void)
{
    struct call_totals totals = {.process = process, .tid = 1, .function = function()};
    totals.calls = totals.timed = number();
    totals.total_ns = totals.self_ns = number();
    totals.timed_ns = number();
    totals.max_ns = totals.timed_ns / totals.calls;
    totals.buckets = &(struct latency_bucket){totals.max_ns, totals.max_ns + 1, totals.calls};
    totals.bucket_count = 1;
    recording_set_calls(&recording, 0, &totals);
}

static void add_event(void)
{
    struct call_event event = {.function = function()};
    event.start_ns = START + number();
    event.duration_ns = number();
    recording_add_events(&recording, process, 1, &event, 1);
}

static void add_site(void)
{
    struct site_totals totals = {.process = process, .tid = 1, .function = function()};
    totals.calls = totals.timed = number();
    totals.total_ns = totals.max_ns = number();
    totals.frame = stack();
    recording_set_call_site(&recording, 0, &totals);
}

static void add_slow_call(void)
{
    struct slow_call call = {.process = process, .tid = 1, .function = function()};
    call.start_ns = START + number();
    call.duration_ns = number();
    call.returned = number();
    call.frame = stack();
    recording_add_slow_call(&recording, &call);
    if (!call.returned)
        recording_add_in_flight(&recording, process, 1, 0, call.function, call.start_ns);
}

/* Samples at 99 Hz. Of each stack's 60 frames, the `varied` innermost are one of two at random. */
static void add_random_samples(void)
{
    enum { DEPTH = 60, INTERVAL = 10101010 };
    int64_t count = number(), varied = number();
    uint32_t choices[DEPTH][2], places[DEPTH];
    for (int i = 0; i < 2 * DEPTH; i++) {
        char symbol[32];
        snprintf(symbol, sizeof symbol, "level%d_%c", i / 2, 'a' + i % 2);
        choices[i / 2][i % 2] = recording_place(
            &recording,
            &(struct code_place){.symbol = symbol,
                                 .library = "app",
                                 .line = 100 + i,
                                 .path = "/srv/app",
                                 .file = "/home/someone/projects/solver/src/numerics/levels.cpp",
                                 .offset = 0x123456 + (uint64_t)i});
    }
    for (int64_t i = 0; i < count; i++) {
        for (int level = 0; level < DEPTH; level++)
            places[level] = choices[level][level < varied && random() % 2];
        recording_add_sample(
            &recording, &(struct new_sample){process, 4000000,
                                             recording_stack(&recording, places, DEPTH, false),
                                             START + i * INTERVAL, .count = 1, .weight = INTERVAL});
        if (i % 4000 == 0)
            error_discard(recording_commit(&recording));
    }
}

static const struct {
    const char *name;
    void (*run)(void);
} orders[] = {{"process", add_process}, {"thread", name_thread}, {"sample", add_sample},
              {"free", free_block},     {"calls", add_calls},    {"event", add_event},
              {"site", add_site},       {"slow", add_slow_call}, {"random", add_random_samples}};

int main(int argc, char **argv)
{
    if (argc != 2 || close(creat(argv[1], 0666)) != 0)
        return 2;
    perch_error *error = recording_create_live(&recording, argv[1], argv[1]);
    AUTO_FREE char *line = NULL;
    for (size_t size = 0; !error && getline(&line, &size, stdin) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        rest = line;
        const char *name = word();
        for (size_t i = 0; i < COUNT_OF(orders); i++)
            if (strcmp(orders[i].name, name) == 0)
                orders[i].run();
    }
    error = error_first(error, recording_finish(&recording));
    recording_close(&recording);
    if (error)
        fprintf(stderr, "%s\n", perch_error_message(error));
    return !error_discard(error);
}
