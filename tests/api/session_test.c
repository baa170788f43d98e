/* libperch's public API, against real children. The argument is the folder of test programs. */
#include <perch/perch.h>

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum { MAIN_THREAD = -1 };

struct child {
    pid_t pid;
    volatile uint64_t *board;
    FILE *output;
    perch_session *session;
};

static void expect_code(perch_error *error, enum perch_code code, int line)
{
    if (perch_error_code(error) != code)
        fail_msg("line %d: code %d, not %d: %s", line, perch_error_code(error), code,
                 perch_error_message(error));
    perch_error_free(error);
}

#define FAILS(call, code) expect_code(call, PERCH_ERROR_##code, __LINE__)
#define WORKS(call) expect_code(call, PERCH_OK, __LINE__)

static void await_step(const struct child *child)
{
    uint64_t before = child->board[0];
    for (int i = 0; i < 20000 && child->board[0] == before; i++)
        usleep(1000);
    assert_int_not_equal(child->board[0], before);
}

static struct child start_with(const char *program, const char *scenario,
                               struct perch_session_options options)
{
    int board = memfd_create("board", MFD_CLOEXEC), ends[2];
    assert_int_equal(ftruncate(board, 16) | pipe2(ends, O_CLOEXEC), 0);
    struct child child = {.board = mmap(NULL, 16, PROT_READ | PROT_WRITE, MAP_SHARED, board, 0),
                          .pid = fork()};
    if (child.pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(board, STDIN_FILENO);
        dup2(ends[1], STDOUT_FILENO);
        execl(program, program, scenario, "2", (char *)NULL);
        _exit(127);
    }
    close(board);
    close(ends[1]);
    child.output = fdopen(ends[0], "r");
    if (!child.board[0])
        await_step(&child);
    options.size = sizeof options;
    options.thread = options.thread == MAIN_THREAD ? child.pid : options.thread;
    WORKS(perch_session_open(child.pid, &options, &child.session));
    return child;
}

static struct child start(const char *scenario)
{
    return start_with("./scenario", scenario, (struct perch_session_options){0});
}

/* That the status is still there to collect also shows that the library has reaped nothing. */
static int reap(struct child *child)
{
    int status;
    assert_int_equal(waitpid(child->pid, &status, 0), child->pid);
    fclose(child->output);
    return status;
}

static void finish(struct child *child)
{
    WORKS(perch_session_close(child->session));
    await_step(child);
    child->board[1] = 1;
    assert_int_equal(reap(child), 0);
}

static void kill_child(struct child *child)
{
    perch_error_free(perch_session_close(child->session));
    kill(child->pid, SIGKILL);
    assert_int_equal(WTERMSIG(reap(child)), SIGKILL);
}

static uint64_t resolve(const struct child *child, const char *name)
{
    uint64_t address = 0;
    WORKS(perch_session_resolve(child->session, name, &address));
    return address;
}

#define TEST(name) static void name(void **state __attribute__((unused)))

TEST(memory_matches_a_model_at_any_alignment)
{
    enum { SIZE = 1 << 20 };
    static unsigned char model[SIZE], bytes[SIZE], before[SIZE];
    struct child child = start("nap");
    uint64_t address;
    WORKS(perch_session_stop(child.session));
    WORKS(perch_session_map(child.session, SIZE + 65536, PROT_READ, &address));
    WORKS(perch_session_unmap(child.session, address + SIZE, 65536));
    srandom(1);
    for (int round = 0; round < 200; round++) {
        size_t at = (size_t)random() % SIZE, length = (size_t)random() % (SIZE - at) >> round % 18;
        memset(bytes, round + 1, length);
        memcpy(before, model + at, length);
        memcpy(model + at, bytes, length);
        WORKS(round % 2 ? perch_session_write(child.session, address + at, bytes, length)
                        : perch_session_swap(child.session, address + at, bytes, length));
        assert_true(round % 2 || memcmp(bytes, before, length) == 0);
    }
    FAILS(perch_session_write(child.session, address + SIZE - 4, "too far", 8), ADDRESS);
    WORKS(perch_session_continue(child.session));
    WORKS(perch_session_read(child.session, address, bytes, SIZE));
    assert_memory_equal(bytes, model, SIZE);
    FAILS(perch_session_read(child.session, UINT64_MAX - 3, bytes, 8), ADDRESS);
    WORKS(perch_session_swap(child.session, resolve(&child, "scenario_constant"),
                             strcpy((char *)bytes, "rewritten"), 10));
    assert_string_equal(bytes, "read-only");
    finish(&child);
}

TEST(calls_take_six_arguments_and_leave_the_thread_as_it_was)
{
    static const char *const scenarios[] = {"registers", "thread-state", "epoll", "nap",
                                            "heap-threads"};
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
        struct child child = start(scenarios[i]);
        uint64_t result;
        int64_t kernel;
        WORKS(perch_session_stop(child.session));
        WORKS(perch_session_call(child.session, resolve(&child, "scenario:scenario_weigh"),
                                 (uint64_t[]){1, 2, 3, 4, 5, 6}, 6, &result));
        assert_int_equal(result, 654321);
        WORKS(perch_session_call(child.session, resolve(&child, "libc:strlen"),
                                 (uint64_t[]){resolve(&child, "scenario_constant")}, 1, &result));
        assert_int_equal(result, 9);
        WORKS(perch_session_call(child.session, resolve(&child, "usleep"), (uint64_t[]){100}, 1,
                                 &result));
        WORKS(perch_session_syscall(child.session, SYS_gettid, NULL, 0, &kernel));
        assert_int_equal(kernel, perch_session_thread(child.session));
        WORKS(perch_session_syscall(child.session, SYS_close, (uint64_t[]){999}, 1, &kernel));
        assert_int_equal(kernel, -EBADF);
        finish(&child);
    }
}

TEST(a_fault_is_an_error_and_the_session_goes_on)
{
    struct child child = start("thread-state");
    uint64_t result;
    WORKS(perch_session_stop(child.session));
    FAILS(perch_session_call(child.session, 8, NULL, 0, NULL), FAULT);
    FAILS(perch_session_call(child.session, resolve(&child, "strlen"), (uint64_t[]){0}, 1, NULL),
          FAULT);
    FAILS(perch_session_call(child.session, resolve(&child, "scenario_recurse"),
                             (uint64_t[]){1 << 30}, 1, NULL),
          FAULT);
    WORKS(perch_session_call(child.session, resolve(&child, "scenario_recurse"), (uint64_t[]){1000},
                             1, &result));
    assert_int_equal((int)result, 1000);
    finish(&child);
}

TEST(a_call_that_times_out_comes_home_by_itself)
{
    struct child child =
        start_with("./scenario", "registers", (struct perch_session_options){.timeout_ms = 700});
    WORKS(perch_session_stop(child.session));
    FAILS(perch_session_call(child.session, resolve(&child, "sleep"), (uint64_t[]){2}, 1, NULL),
          TIMEOUT);
    assert_int_equal(perch_session_thread(child.session), 0);
    await_step(&child);
    finish(&child);
}

TEST(setgid_ends_a_system_call_and_lets_a_function_wait)
{
    struct child child = start_with("./scenario", "rare-setgid",
                                    (struct perch_session_options){.thread = MAIN_THREAD});
    WORKS(perch_session_stop(child.session));
    uint64_t steps = child.board[0];
    for (int round = 0; round < 20; round++) {
        int64_t result;
        WORKS(perch_session_syscall(child.session, SYS_ppoll, (uint64_t[4]){0}, 4, &result));
        assert_int_equal(result, -EINTR);
    }
    WORKS(perch_session_call(child.session, resolve(&child, "scenario_await_changes"),
                             (uint64_t[]){1100}, 1, NULL));
    assert_int_equal(child.board[0], steps);
    finish(&child);
}

TEST(a_stop_outlasts_a_lack_of_descriptors)
{
    struct child child = start("nap");
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    WORKS(perch_session_stop(child.session));
    uint64_t steps = child.board[0];
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}), 0);
    usleep(400000);
    setrlimit(RLIMIT_NOFILE, &limit);
    assert_int_equal(child.board[0], steps);
    finish(&child);
}

TEST(a_sleep_keeps_its_deadline_across_stops)
{
    struct child child = start("long-sleep");
    char line[64];
    /* If any stop started the sleep over, it would never end. */
    for (int round = 0; child.board[0] < 2; round++) {
        int64_t result;
        assert_true(round < 300);
        usleep(100000);
        WORKS(perch_session_stop(child.session));
        WORKS(perch_session_syscall(child.session, SYS_getpid, NULL, 0, &result));
        WORKS(perch_session_continue(child.session));
    }
    assert_non_null(fgets(line, sizeof line, child.output));
    assert_true(strtod(line + strlen("slept"), NULL) >= 2);
    kill_child(&child);
}

TEST(signals_arrive_once_and_in_order)
{
    struct child child = start("queue");
    char line[64];
    for (int value = 1; value <= 300; value++) {
        if (value % 10 == 1)
            WORKS(perch_session_stop(child.session));
        assert_int_equal(sigqueue(child.pid, SIGRTMIN, (union sigval){value}), 0);
        if (value % 10 == 3)
            WORKS(perch_session_call(child.session, resolve(&child, "getpid"), NULL, 0, NULL));
        if (value % 10 == 5)
            WORKS(perch_session_continue(child.session));
        /* This blocks outside the library, with the session open. */
        if (value % 100 == 0)
            assert_string_equal(fgets(line, sizeof line, child.output), "hundred\n");
    }
    finish(&child);
}

TEST(a_signal_during_a_stop_still_ends_the_wait)
{
    struct child child = start("pause");
    usleep(50000);
    WORKS(perch_session_stop(child.session));
    WORKS(perch_session_call(child.session, resolve(&child, "getpid"), NULL, 0, NULL));
    kill(child.pid, SIGUSR1);
    WORKS(perch_session_continue(child.session));
    if (child.board[0] < 2)
        await_step(&child);
    kill_child(&child);
}

TEST(the_wrong_state_and_bad_arguments_are_errors)
{
    struct child child = start("nap");
    uint64_t value, seven[7] = {0};
    perch_session *other;
    assert_true(perch_is_supported());
    FAILS(perch_session_continue(child.session), STATE);
    FAILS(perch_session_map(child.session, 1, PROT_READ, &value), STATE);
    FAILS(perch_session_resolve(child.session, "libnone:x", &value), NOT_FOUND);
    FAILS(perch_session_resolve(child.session, "getpid@NO_SUCH_VERSION", &value), NOT_FOUND);
    assert_int_equal(resolve(&child, "pthread_create@GLIBC_2.34"),
                     resolve(&child, "pthread_create"));
    WORKS(perch_session_stop(child.session));
    FAILS(perch_session_stop(child.session), STATE);
    FAILS(perch_session_call(child.session, 1, seven, 7, NULL), ARGUMENT);
    FAILS(perch_session_map(child.session, SIZE_MAX / 2, PROT_READ, &value), SYSTEM);
    FAILS(perch_session_read(NULL, 0, &value, 1), ARGUMENT);
    FAILS(perch_session_open(getpid(), NULL, &other), ARGUMENT);
    FAILS(perch_session_open(child.pid, &(struct perch_session_options){0}, &other), ARGUMENT);
    struct {
        struct perch_session_options known;
        uint64_t later;
    } newer = {{.size = sizeof newer}, 1};
    FAILS(perch_session_open(child.pid, &newer.known, &other), ARGUMENT);
    newer.later = 0;
    WORKS(perch_session_open(child.pid, &newer.known, &other));
    WORKS(perch_session_close(other));
    finish(&child);
}

TEST(exit_and_exec_are_clear_errors)
{
    struct child child = start("nap");
    char byte;
    siginfo_t info;
    WORKS(perch_session_stop(child.session));
    kill(child.pid, SIGKILL);
    assert_int_equal(waitid(P_PID, (id_t)child.pid, &info, WEXITED | WNOWAIT) == 0, true);
    while (info.si_code != CLD_KILLED)
        waitid(P_PID, (id_t)child.pid, &info, WEXITED | WNOWAIT);
    FAILS(perch_session_continue(child.session), EXITED);
    kill_child(&child);

    child = start("exec-on-signal");
    uint64_t address = resolve(&child, "scenario_constant");
    kill(child.pid, SIGUSR1);
    for (int i = 0; i < 5; i++)
        await_step(&child);
    FAILS(perch_session_read(child.session, address, &byte, 1), EXECED);
    FAILS(perch_session_stop(child.session), EXECED);
    finish(&child);
}

TEST(a_static_target_gets_memory_and_system_calls)
{
    struct child child =
        start_with("./scenario-static", "registers", (struct perch_session_options){0});
    uint64_t address;
    int64_t result;
    char line[8];
    WORKS(perch_session_stop(child.session));
    WORKS(perch_session_map(child.session, 4096, PROT_READ, &address));
    WORKS(perch_session_write(child.session, address, "hi\n", 3));
    WORKS(perch_session_syscall(child.session, SYS_write, (uint64_t[]){1, address, 3}, 3, &result));
    assert_string_equal(fgets(line, sizeof line, child.output), "hi\n");
    FAILS(perch_session_resolve(child.session, "getpid", &address), UNSUPPORTED);
    finish(&child);
}

TEST(a_thread_that_is_never_safe_can_only_make_system_calls)
{
    struct child child = start_with("./scenario", "always-in-handler",
                                    (struct perch_session_options){.safe_point_timeout_ms = 100});
    int64_t result;
    FAILS(perch_session_stop(child.session), NO_SAFE_POINT);
    WORKS(perch_session_close(child.session));
    struct perch_session_options anywhere = {.size = sizeof anywhere, .flags = PERCH_STOP_ANYWHERE};
    WORKS(perch_session_open(child.pid, &anywhere, &child.session));
    WORKS(perch_session_stop(child.session));
    WORKS(perch_session_syscall(child.session, SYS_getpid, NULL, 0, &result));
    assert_int_equal(result, child.pid);
    FAILS(perch_session_call(child.session, resolve(&child, "getpid"), NULL, 0, NULL), STATE);
    finish(&child);
}

static void *stop_session(void *child)
{
    return perch_session_stop(((struct child *)child)->session);
}

TEST(many_sessions_pass_between_threads)
{
    struct child children[8];
    pthread_t threads[8];
    for (int i = 0; i < 8; i++)
        children[i] = start("poll");
    for (int i = 0; i < 8; i++)
        pthread_create(&threads[i], NULL, stop_session, &children[i]);
    for (int i = 0; i < 8; i++) {
        void *error;
        uint64_t result;
        pthread_join(threads[i], &error);
        WORKS(error);
        WORKS(perch_session_call(children[i].session, resolve(&children[i], "getpid"), NULL, 0,
                                 &result));
        assert_int_equal((pid_t)result, children[i].pid);
        finish(&children[i]);
    }
}

TEST(an_attachment_detaches_once_and_also_when_freed)
{
    struct child child = start("nap");
    perch_attachment *attachment, *second, **found;
    size_t count;
    WORKS(perch_attach(child.pid, "./libprobe.so", NULL, &attachment));
    FAILS(perch_attach(child.pid, "./libprobe.so", NULL, &second), BUSY);
    WORKS(perch_find_attachments(child.pid, NULL, &found, &count));
    assert_int_equal(count, 1);
    assert_int_equal(perch_attachment_get_info(found[0])->attacher_pid, getpid());
    WORKS(perch_detach(attachment));
    FAILS(perch_detach(attachment), STATE);
    FAILS(perch_detach(found[0]), STATE);
    perch_attachment_free(found[0]);
    perch_attachment_free(attachment);
    free(found);
    WORKS(perch_attach(child.pid, "./libprobe.so", NULL, &attachment));
    perch_attachment_free(attachment);
    static const char *const lines[] = {"loaded\n", "attached\n", "detached\n", "attached\n",
                                        "detached\n"};
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++)
        assert_string_equal(fgets((char[32]){0}, 32, child.output), lines[i]);
    finish(&child);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_matches_a_model_at_any_alignment),
        cmocka_unit_test(calls_take_six_arguments_and_leave_the_thread_as_it_was),
        cmocka_unit_test(a_fault_is_an_error_and_the_session_goes_on),
        cmocka_unit_test(a_call_that_times_out_comes_home_by_itself),
        cmocka_unit_test(setgid_ends_a_system_call_and_lets_a_function_wait),
        cmocka_unit_test(a_stop_outlasts_a_lack_of_descriptors),
        cmocka_unit_test(a_sleep_keeps_its_deadline_across_stops),
        cmocka_unit_test(signals_arrive_once_and_in_order),
        cmocka_unit_test(a_signal_during_a_stop_still_ends_the_wait),
        cmocka_unit_test(the_wrong_state_and_bad_arguments_are_errors),
        cmocka_unit_test(exit_and_exec_are_clear_errors),
        cmocka_unit_test(a_static_target_gets_memory_and_system_calls),
        cmocka_unit_test(a_thread_that_is_never_safe_can_only_make_system_calls),
        cmocka_unit_test(many_sessions_pass_between_threads),
        cmocka_unit_test(an_attachment_detaches_once_and_also_when_freed),
    };
    return argc == 2 && chdir(argv[1]) == 0 ? cmocka_run_group_tests(tests, NULL, NULL) : 2;
}
