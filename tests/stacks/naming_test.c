/* The parts of naming that need no process. */
#include "stacks/demangle.h"
#include "stacks/jit_map.h"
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

TEST(a_jit_map_is_read_however_it_was_saved)
{
    static const char *const lines[] = {
        "1000 10 a b\n", "\uFEFF0x1000 0x10 a b\r\n", " 1000\t10\ta b ", "", "# title", "1000 10",
        "1000"};
    struct jit_map map = {0};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        AUTO_FREE char *line = strdup(lines[i]);
        jit_map_add_line(&map, line);
    }
    assert_int_equal(map.count, 3);
    for (size_t i = 0; i < map.count; i++) {
        assert_string_equal(map.entries[i].name, "a b");
        assert_int_equal(map.entries[i].range.end, 0x1010);
    }
    jit_map_free(&map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_demangled),
        cmocka_unit_test(a_jit_map_is_read_however_it_was_saved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
