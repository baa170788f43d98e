/* Parts that need no target, or whose case this machine cannot set up. */
#include "base/table.h"
#include "base/text.h"
#include "process/access.h"
#include "process/bpf.h"
#include "session/arch/arch.h"
#include "unit.h"

#include <linux/seccomp.h>
#include <signal.h>

#ifdef __x86_64__
TEST(an_amx_frame_holds_tiles_only_when_they_are_in_use)
{
    enum { TILE_OFFSET = 2816, WHOLE = 11008 };
    static struct saved_thread thread = {.extended.size = WHOLE};
    const uint64_t all = 0x602e7, tiles = 1 << 18;
    memcpy(thread.extended.area + 464, &all, sizeof all);
    for (int used = 0; used < 2; used++) {
        static unsigned char frame[2 * WHOLE];
        struct _fpx_sw_bytes description;
        uint32_t end_mark;
        memcpy(thread.extended.area + 512, &(uint64_t){used ? all : 7}, sizeof all);
        xsave_fit_frame(&thread.extended, TILE_OFFSET);
        arch_frame_fill(frame, 0x10000, &thread, &(struct gadgets){0});
        memcpy(&description, frame + 512 + 464, sizeof description);
        assert_int_equal(description.xstate_size, used ? WHOLE : TILE_OFFSET);
        assert_int_equal(description.xstate_bv, used ? all : all & ~tiles);
        memcpy(&end_mark, frame + 512 + description.xstate_size, sizeof end_mark);
        assert_int_equal(end_mark, FP_XSTATE_MAGIC2);
        assert_int_equal(arch_frame_size(&thread.extended), 512 + description.extended_size);
    }
}
#endif

static struct sock_filter random_step(size_t left)
{
    static const uint16_t tests[] = {BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET};
    static const uint32_t actions[] = {SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO,
                                       SECCOMP_RET_KILL_PROCESS};
    uint32_t k = (uint32_t)random() % 4;
    switch (left ? random() % 6 : 0) {
    case 0:
        return (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, actions[k % 3]);
    case 1:
        return (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, k ? 8 + 8 * k : 0);
    case 2:
        return (struct sock_filter)BPF_STMT(BPF_ALU | (k % 2 ? BPF_AND : BPF_ADD), k);
    case 3:
        return (struct sock_filter)BPF_STMT(BPF_MISC | (k % 2 ? BPF_TAX : BPF_TXA), 0);
    default:
        return (struct sock_filter)BPF_JUMP(BPF_JMP | tests[random() % 4] | (k ? BPF_K : BPF_X), k,
                                            random() % left, random() % left);
    }
}

TEST(an_unknown_argument_never_makes_a_filter_look_milder)
{
    srandom(2);
    int milder = 0;
    for (int round = 0; round < 5000; round++) {
        struct sock_filter filter[12];
        for (size_t i = 0; i < COUNT_OF(filter); i++)
            filter[i] = random_step(COUNT_OF(filter) - 1 - i);
        struct bpf_call call = {0, random() % 4, {random() % 4, random() % 4, random() % 4}, 0x3f};
        uint32_t exact = bpf_worst_action(filter, COUNT_OF(filter), &call);
        call.known = (unsigned)random() % 8;
        uint32_t worst = bpf_worst_action(filter, COUNT_OF(filter), &call);
        assert_int_equal(bpf_harsher(worst, exact), worst);
        milder += worst != exact;
    }
    assert_true(milder > 0);
}

static void expect_explanation(struct access_facts facts, const char *words)
{
    facts.target_dumpable = facts.same_user_namespace = true;
    perch_error *error = access_explain(1, &facts);
    if (!strstr(perch_error_message(error), words))
        fail_msg("no '%s' in: %s", words, perch_error_message(error));
    perch_error_free(error);
}

TEST(each_denial_names_its_cause)
{
    expect_explanation((struct access_facts){.yama_scope = 1}, "perch allow");
    expect_explanation((struct access_facts){.yama_scope = 2}, "CAP_SYS_PTRACE");
    expect_explanation(
        (struct access_facts){.yama_scope = 3, .attacher.effective_capabilities = ~0U}, "nobody");
    expect_explanation((struct access_facts){.yama_scope = 1, .target.uids = {5, 5, 5}},
                       "owner of process 1 is uid 5");
    expect_explanation((struct access_facts){.target.permitted_capabilities = 0x400}, "0x400");
    expect_explanation((struct access_facts){0}, "security module");
}

TEST(the_table_matches_a_model)
{
    enum { KEYS = 500 };
    uint64_t model[KEYS] = {0};
    struct table table = {0};
    srandom(3);
    for (uint64_t round = 1; round < 100000; round++) {
        uint64_t key = (uint64_t)random() % (KEYS - 1) + 1;
        struct entry *entry = table_find(&table, key);
        assert_int_equal(entry ? entry->value : 0, model[key]);
        model[key] = entry && random() % 2 ? 0 : round;
        if (model[key])
            table_add(&table, key)->value = round;
        else
            table_remove(&table, entry);
    }
    table_free(&table);
}

TEST(only_printable_text_survives)
{
    assert_string_equal(text_clean((char[]){"a\x1b[1m\n\xc2\x9b\xff caf\xc3\xa9 \xed\xa0\x80"}),
                        "a?[1m???? caf\xc3\xa9 ???");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
#ifdef __x86_64__
        cmocka_unit_test(an_amx_frame_holds_tiles_only_when_they_are_in_use),
#endif
        cmocka_unit_test(an_unknown_argument_never_makes_a_filter_look_milder),
        cmocka_unit_test(each_denial_names_its_cause),
        cmocka_unit_test(the_table_matches_a_model),
        cmocka_unit_test(only_printable_text_survives),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
