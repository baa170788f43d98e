/* The run loop, with steps that only note what happens. No process is touched. */
#include "collect/run.h"
#include "unit.h"

enum { FIRST = 1 << 30, REFUSED, EXECS, LATE };

struct story {
    struct member members[4];
    struct member after_exec, late;
    _Atomic int starts, stops, takes_during_late_start;
    int opens, closes, starts_at_first_open, closes_at_last_stop, departures;
    _Atomic bool late_is_starting;
};

static perch_error *start(struct run *run, struct member *member)
{
    struct story *story = run->context;
    if (member->pid == LATE) {
        story->late_is_starting = true;
        while (story->takes_during_late_start < 3)
            sleep_ns(MILLISECOND);
    }
    if (member->pid == REFUSED)
        sleep_ns(50 * MILLISECOND);
    story->starts++;
    return member->pid == REFUSED ? error_new(PERCH_ERROR_BUSY, "refused") : NULL;
}

static void open_member(struct run *run, struct member *member)
{
    (void)member;
    struct story *story = run->context;
    if (story->opens++ == 0)
        story->starts_at_first_open = story->starts;
}

static uint64_t take(struct run *run, struct member *member)
{
    struct story *story = run->context;
    if (member->pid == FIRST && story->late_is_starting)
        story->takes_during_late_start++;
    return MILLISECOND;
}

static perch_error *poll_member(struct run *run, struct member *member)
{
    struct story *story = run->context;
    return member == &story->members[2] ? error_new(PERCH_ERROR_EXECED, "exec") : NULL;
}

static void close_member(struct run *run, struct member *member)
{
    (void)member;
    ((struct story *)run->context)->closes++;
}

static perch_error *stop(struct run *run, struct member *member)
{
    struct story *story = run->context;
    if (member->pid == FIRST)
        story->closes_at_last_stop = story->closes;
    story->stops++;
    return NULL;
}

static void left(struct run *run, struct member *member)
{
    struct story *story = run->context;
    story->departures++;
    if (perch_error_code(member->error) == PERCH_ERROR_EXECED) {
        assert_null(run_add(run, &story->after_exec));
        assert_null(run_add(run, &story->late));
    }
}

static perch_error *check(struct run *run)
{
    const struct story *story = run->context;
    return story->opens == 4 ? error_new(PERCH_ERROR_CANCELLED, "all have joined") : NULL;
}

TEST(processes_join_while_the_others_are_served)
{
    static const struct run_steps steps = {.start = start,
                                           .open = open_member,
                                           .take = take,
                                           .poll = poll_member,
                                           .close = close_member,
                                           .stop = stop,
                                           .left = left,
                                           .check = check};
    struct story story = {.members = {{.pid = FIRST}, {.pid = REFUSED}, {.pid = EXECS}},
                          .after_exec.pid = EXECS,
                          .late.pid = LATE};
    struct run run = {.steps = &steps, .context = &story, .interrupt_fd = -1};
    assert_null(run_start(&run, story.members, 3));
    assert_int_equal(run.count, 2);
    run_open(&run);
    perch_error *end = run_watch(&run, 60 * SECOND);
    assert_int_equal(perch_error_code(end), PERCH_ERROR_CANCELLED);
    run_close(&run);
    assert_false(error_discard(run_add(&run, &story.members[3])));
    run_stop(&run);
    assert_int_equal(story.starts_at_first_open, 3);
    assert_int_equal(story.closes_at_last_stop, 4);
    assert_int_equal(story.stops, 4);
    assert_int_equal(story.departures, 4);
    perch_error_free(end);
    for (size_t i = 0; i < COUNT_OF(story.members); i++)
        perch_error_free(story.members[i].error);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(processes_join_while_the_others_are_served)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
