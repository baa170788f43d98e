/* The parts of naming that need no process. */
#include "stacks/demangle.h"
#include "stacks/perf_map.h"
#include "stacks/range_index.h"
#include "stacks/regions.h"
#include "unit.h"

TEST(names_are_demangled)
{
    static const char *const pairs[][2] = {
        {"_ZN3foo3barEi", "foo::bar(int)"},
        {"_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"},
        {"_RNvCs1234_7mycrate3run", "mycrate::run"},
        {"_Zbroken", "_Zbroken"},
        {"i", "i"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        AUTO_FREE char *name = demangle(pairs[i][0]);
        assert_string_equal(name, pairs[i][1]);
    }
}

TEST(a_very_long_name_is_demangled)
{
    char mangled[4000] = "_Z1500";
    memset(mangled + 6, 'f', 1500);
    mangled[1506] = 'i';
    AUTO_FREE char *name = demangle(mangled);
    assert_true(ends_with(name, "ff(int)"));
    memset(stpcpy(mangled, "_Z1f"), 'P', 3990);
    mangled[3994] = 'i';
    free(demangle(mangled));
}

TEST(a_jit_map_is_read_however_it_was_saved)
{
    static const char *const lines[] = {
        "1000 10 a b\n", "\uFEFF0x1000 0x10 a b\r\n", " 1000\t10\ta b ", "", "# title", "1000 10",
        "1000"};
    struct perf_map map = {0};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        AUTO_FREE char *line = strdup(lines[i]);
        perf_map_add_line(&map, line, 0);
    }
    assert_int_equal(map.current.count, 3);
    for (size_t i = 0; i < map.current.count; i++) {
        assert_string_equal(map.current.items[i].name, "a b");
        assert_int_equal(map.current.items[i].range.end, 0x1010);
    }
    perf_map_free(&map);
}

static const char *name_at(const struct perf_map *map, uint64_t address, uint64_t time_ns)
{
    const struct jit_symbol *symbol = perf_map_find(map, address, time_ns);
    return symbol ? symbol->name : "";
}

TEST(reused_jit_code_has_the_name_of_its_time)
{
    struct perf_map map = {0};
    perf_map_add_line(&map, (char[]){"10f0 20 first"}, 10);
    perf_map_add_line(&map, (char[]){"1000 9000 second"}, 20);
    perf_map_add_line(&map, (char[]){"1100 8 third"}, 30);
    assert_string_equal(name_at(&map, 0x1100, 5), "first");
    assert_string_equal(name_at(&map, 0x1100, 19), "first");
    assert_string_equal(name_at(&map, 0x1100, 20), "second");
    assert_string_equal(name_at(&map, 0x1100, 99), "third");
    assert_string_equal(name_at(&map, 0x1108, 99), "second");
    assert_string_equal(name_at(&map, 0xa000, 99), "");
    perf_map_free(&map);
}

enum { ADDRESSES = 100 };

static struct range random_range(unsigned *seed)
{
    uint64_t start = (uint64_t)rand_r(seed) % ADDRESSES;
    return (struct range){start, start + (uint64_t)rand_r(seed) % MIN(30, ADDRESSES - start)};
}

TEST(regions_agree_with_a_plain_array)
{
    struct regions regions = {0};
    uint64_t owners[ADDRESSES] = {0};
    for (unsigned seed = 1, round = 1; round < 2000; round++) {
        struct range range = random_range(&seed);
        uint64_t owner = round % 3 ? round : 0;
        if (owner)
            regions_put(&regions, (struct region){range, NULL, owner});
        else
            regions_cut(&regions, range);
        for (uint64_t at = 0; at < ADDRESSES; at++) {
            const struct region *region = regions_find(&regions, at);
            owners[at] = range_has(range, at) ? owner : owners[at];
            assert_int_equal(region ? region->bias : 0, owners[at]);
        }
    }
    free(regions.items);
}

TEST(a_range_index_agrees_with_a_plain_array)
{
    for (unsigned seed = 1, round = 0; round < 200; round++) {
        struct range_index index = {0};
        uint32_t greatest[ADDRESSES] = {0};
        for (uint32_t value = 1; value < round % 40; value++) {
            struct range range = random_range(&seed);
            range_index_add(&index, range, value);
            for (uint64_t at = range.start; at < range.end; at++)
                greatest[at] = value;
        }
        range_index_sort(&index);
        for (uint64_t at = 0; at < ADDRESSES; at++) {
            const struct indexed_range *found = range_index_find(&index, at);
            assert_int_equal(found ? found->value : 0, greatest[at]);
        }
        free(index.items);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_demangled),
        cmocka_unit_test(a_very_long_name_is_demangled),
        cmocka_unit_test(a_jit_map_is_read_however_it_was_saved),
        cmocka_unit_test(reused_jit_code_has_the_name_of_its_time),
        cmocka_unit_test(regions_agree_with_a_plain_array),
        cmocka_unit_test(a_range_index_agrees_with_a_plain_array),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
