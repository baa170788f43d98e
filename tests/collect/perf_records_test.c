/* perf's rings, filled by hand: a real throttling would take a change of the kernel's settings. */
#include "collect/perf_source.h"
#include "unit.h"

#include <time.h>

enum { RING_SIZE = 64 * KIB, NO_PROCESS = INT32_MAX };

static struct perf_ring new_ring(uint64_t position)
{
    struct perf_ring ring = {.page = must_have(calloc(1, page_size() + RING_SIZE))};
    ring.page->data_head = ring.page->data_tail = position;
    return ring;
}

static void add_throttle(struct perf_ring *ring, uint32_t type, uint64_t time)
{
    struct {
        struct perf_event_header header;
        uint64_t time, id, event;
        struct perf_origin origin;
    } record = {{type, 0, sizeof record}, time, 1, 1, {NO_PROCESS, NO_PROCESS, time}};
    char bytes[sizeof record];
    memcpy(bytes, &record, sizeof record);
    for (size_t i = 0; i < sizeof record; i++)
        ((char *)ring->page + page_size())[ring->page->data_head++ % RING_SIZE] = bytes[i];
}

/* The pairs make sense only in order of time, and the first record wraps round its ring. */
TEST(throttled_time_counts_as_dropped)
{
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    struct perf_ring items[] = {new_ring(0), new_ring(RING_SIZE - 40)};
    add_throttle(&items[1], PERF_RECORD_THROTTLE, MILLISECOND);
    add_throttle(&items[0], PERF_RECORD_UNTHROTTLE, MILLISECOND + 700 * MICROSECOND);
    add_throttle(&items[0], PERF_RECORD_THROTTLE, 2 * MILLISECOND);
    add_throttle(&items[1], PERF_RECORD_UNTHROTTLE, SECOND);
    struct store *store = store_new();
    struct collector collector = {.pid = NO_PROCESS, .space = address_space_new(store, NO_PROCESS)};
    struct perf_rings rings = {.items = items, .count = COUNT_OF(items), .size = RING_SIZE};
    struct perf_source perf = {
        .collector = &collector, .rings = &rings, .period_ns = 100 * MICROSECOND};
    perf_source_open(&perf);
    perf_source_take(&perf);
    assert_int_equal(perf_source_dropped(&perf), 7 + (uint64_t)tick.tv_nsec / perf.period_ns);
    table_free(&perf.throttled_since);
    table_free(&rings.sources);
    address_space_free(collector.space);
    store_free(store);
    free(items[0].page);
    free(items[1].page);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(throttled_time_counts_as_dropped)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
