/* The arithmetic that both sides share. */
#include "base/util.h"
#include "unit.h"
#include "wire/trace.h"

TEST(a_latency_lies_inside_its_bucket)
{
    srandom(4);
    for (int round = 0; round < 100000; round++) {
        uint64_t ticks = (uint64_t)random() << 9 >> round % 41;
        unsigned bucket = trace_bucket(ticks);
        assert_in_range(ticks, trace_bucket_start(bucket), trace_bucket_start(bucket + 1) - 1);
        assert_true(trace_bucket_start(bucket + 1) - trace_bucket_start(bucket) <=
                    MAX(ticks / 8, 1));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_latency_lies_inside_its_bucket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
