/* The unwinder and the namer on this very process, where the right answers are known. */
#include "base/table.h"
#include "stacks/namer.h"
#include "stacks/unwinder.h"
#include "unit.h"

#include <signal.h>
#include <stdio.h>

#define OWN_FRAME __attribute__((noinline))

static struct store *store;
static struct address_space *space;
static struct namer *namer;
static struct native_stack stack;
static unsigned char copy[64 * KIB];
static struct thread_snapshot thread;
static uintptr_t stack_end;

/* The sanitizer would object to the padding between other functions' variables. */
OWN_FRAME __attribute__((no_sanitize("address"))) static void capture(void)
{
    thread = (struct thread_snapshot){.stack = copy};
    machine_capture(thread.registers);
    const volatile unsigned char *from = (const unsigned char *)thread.registers[MACHINE_SP];
    thread.stack_size = MIN(sizeof copy, stack_end - thread.registers[MACHINE_SP]);
    for (size_t i = 0; i < thread.stack_size; i++)
        copy[i] = from[i]; // NOLINT(clang-analyzer-core.NullDereference): assembly has set it
}

static inline __attribute__((always_inline)) void folded_in(void)
{
    capture();
}

static volatile size_t room_size = 100;

/* A frame of variable size can only be left by its frame pointer. */
OWN_FRAME static void roomy(void)
{
    volatile char *room = __builtin_alloca(room_size); // NOLINT(bugprone-signal-handler)
    room[0] = 1;
    folded_in();
    room[0] = 2;
}

/* Outermost first, with a semicolon after each name. */
static const char *unwound(void)
{
    static char text[16 * KIB];
    size_t length = 0;
    unwind_stack(space, &thread, &stack);
    for (size_t i = stack.count; i-- > 0;) {
        struct location_name name;
        namer_name(namer, stack.frames[i].location, &name);
        for (size_t j = name.count; j-- > 0 && length < sizeof text - KIB;)
            length += (size_t)snprintf(text + length, KIB, "%.200s;", name.places[j].symbol);
    }
    return text;
}

TEST(a_stack_reaches_its_root_and_its_frames_adjoin)
{
    roomy();
    const char *text = unwound();
    assert_int_equal(stack.end, UNWIND_WHOLE);
    assert_true(starts_with(text, "_start;") && strstr(text, ";main;"));
    assert_non_null(strstr(text, ";roomy;"));
    assert_string_equal(location_symbol(stack.frames[1].location), "roomy");
    for (size_t i = 1; i < stack.count; i++)
        assert_int_equal(stack.frames[i - 1].cfa, stack.frames[i].sp);
}

static void handler(int number)
{
    (void)number;
    roomy();
    room_size++;
}

TEST(a_stack_passes_through_a_signal_frame)
{
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
    const char *text = unwound();
    assert_int_equal(stack.end, UNWIND_WHOLE);
    assert_true(strstr(text, "raise;") && strstr(text, ";handler;"));
}

TEST(each_shorter_copy_gives_the_start_of_the_same_stack)
{
    static struct native_stack whole;
    roomy();
    unwind_stack(space, &thread, &whole);
    while (thread.stack_size >= 8) {
        thread.stack_size -= 8;
        unwind_stack(space, &thread, &stack);
        assert_int_equal(stack.end, stack.count == whole.count ? UNWIND_WHOLE : UNWIND_OFF_COPY);
        for (size_t i = 0; i < stack.count; i++)
            assert_ptr_equal(stack.frames[i].location, whole.frames[i].location);
    }
}

TEST(an_unknown_register_is_asked_for_and_never_guessed)
{
    roomy();
    thread.unknown = ~(UINT64_C(1) << MACHINE_SP | UINT64_C(1) << MACHINE_PC);
    for (unwound(); stack.end == UNWIND_NEEDS_REGISTER; unwound()) {
        assert_true(thread.unknown >> stack.needed_register & 1);
        thread.unknown &= ~(UINT64_C(1) << stack.needed_register);
    }
    assert_int_equal(stack.end, UNWIND_WHOLE);
}

TEST(a_smashed_stack_is_never_whole)
{
    unsigned seed = 1;
    for (int round = 0; round < 200; round++) {
        roomy();
        unwind_stack(space, &thread, &stack);
        for (size_t at = stack.frames[1].return_slot - stack.frames[0].sp; at < thread.stack_size;)
            copy[at++] = round ? (unsigned char)rand_r(&seed) : 0;
        unwind_stack(space, &thread, &stack);
        assert_int_equal(stack.end, UNWIND_NOT_CODE);
        assert_int_equal(stack.count, 2);
    }
}

TEST(a_forgotten_range_is_unknown_in_the_parent_alone)
{
    uint64_t address = (uintptr_t)roomy;
    const struct location *known = address_space_locate(space, address);
    struct address_space *child = address_space_fork(space, getpid());
    address_space_forget(space, (struct range){address, address + 1});
    assert_ptr_equal(address_space_locate(space, address), store_unknown(store));
    assert_non_null(address_space_locate(space, address + 1)->file);
    assert_ptr_equal(address_space_locate(child, address), known);
    address_space_free(child);
    assert_true(address_space_read(space));
    assert_ptr_equal(address_space_locate(space, address), known);
}

int main(int count, char **words)
{
    (void)count;
    stack_end = (uintptr_t)words;
    store = store_new();
    namer = namer_new();
    space = address_space_new(store, getpid());
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stack_reaches_its_root_and_its_frames_adjoin),
        cmocka_unit_test(a_stack_passes_through_a_signal_frame),
        cmocka_unit_test(each_shorter_copy_gives_the_start_of_the_same_stack),
        cmocka_unit_test(an_unknown_register_is_asked_for_and_never_guessed),
        cmocka_unit_test(a_smashed_stack_is_never_whole),
        cmocka_unit_test(a_forgotten_range_is_unknown_in_the_parent_alone),
    };
    int failures = address_space_read(space) ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
    address_space_free(space);
    namer_free(namer);
    store_free(store);
    return failures;
}
