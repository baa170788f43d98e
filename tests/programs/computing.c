/* Busy, with state in every corner of the thread. */
#include "scenario.h"

#include <errno.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#ifdef __GLIBC__
#include <sys/rseq.h>
#endif
#include <ucontext.h>
#include <unistd.h>

/* In arch/. Loads registers from `in`, spins, and stores them to `out`; the bytes must match. */
void hold_registers(const unsigned char *in, unsigned char *out, long wide);

static void with_registers(void)
{
    static unsigned char in[16384], out[sizeof in];
    for (size_t i = 0; i < sizeof in; i++)
        in[i] = out[i] = (unsigned char)(i * 7 % 253 + 1);
#ifdef __aarch64__
    long wide = (long)(getauxval(AT_HWCAP) & 1 << 22);
    if (wide && parameter)
        prctl(PR_SVE_SET_VL, parameter);
#else
    long wide = __builtin_cpu_supports("avx");
#endif
    fesetround(FE_UPWARD);
    hold_registers(in, out, wide);
    EXPECT(memcmp(in, out, sizeof in) == 0);
    EXPECT(fegetround() == FE_UPWARD);
}

static char alternate[65536];

static void set_thread_state(void)
{
    sigset_t some;
    sigemptyset(&some);
    sigaddset(&some, SIGTRAP);
    sigaddset(&some, SIGUSR2);
    sigprocmask(SIG_BLOCK, &some, NULL);
    raise(SIGTRAP);
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
}

static void with_thread_state(void)
{
    *(volatile int *)&errno = ENOLINK;
    compute(500000);
    EXPECT(*(volatile int *)&errno == ENOLINK);
    sigset_t set;
    stack_t stack;
    sigprocmask(SIG_BLOCK, NULL, &set);
    EXPECT(sigismember(&set, SIGUSR2) && !sigismember(&set, SIGUSR1));
    EXPECT(sigaltstack(NULL, &stack) == 0 && stack.ss_sp == alternate);
}

static bool is_filled(const volatile unsigned char *bytes, size_t size, unsigned char value)
{
    while (size && bytes[size - 1] == value)
        size--;
    return !size;
}

#ifdef __GLIBC__
static void spin(void)
{
    compute(2000000);
}

/* The coroutine's stack is carved from the thread's own, with live data on both sides. */
static void run_coroutine(size_t stack_size)
{
    enum { BELOW = 32768, LARGEST_STACK = 65536, ABOVE = 256 };
    unsigned char memory[BELOW + LARGEST_STACK + ABOVE];
    ucontext_t main_context, coroutine;
    memset(memory, (int)parameter, sizeof memory);
    getcontext(&coroutine);
    size_t below = BELOW + LARGEST_STACK - stack_size;
    coroutine.uc_stack = (stack_t){.ss_sp = memory + below, .ss_size = stack_size};
    coroutine.uc_link = &main_context;
    makecontext(&coroutine, spin, 0);
    swapcontext(&main_context, &coroutine);
    EXPECT(is_filled(memory, below, (unsigned char)parameter));
}

static void on_coroutine(void)
{
    run_coroutine(2048);
}

/* There is room for a signal's frame, whatever the processor's registers. */
static void on_roomy_coroutine(void)
{
    run_coroutine(65536);
}
#endif

static void at_stack_bottom(void)
{
    volatile unsigned char live[2 << 20];
    for (size_t i = 0; i < sizeof live; i++)
        live[i] = (unsigned char)parameter;
    EXPECT(is_filled(live, sizeof live, (unsigned char)parameter));
}

static struct {
    unsigned char below[65536], stack[262144];
} * carved;

static void guard_neighbour(void)
{
    compute(200000);
    EXPECT(is_filled(carved->below, sizeof carved->below, 0));
}

/* The only thread has its stack in the heap, with zeroed data below it and no guard page. */
static void move_to_heap_stack(void)
{
    pthread_attr_t attributes;
    carved = calloc(1, sizeof *carved);
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, carved->stack, sizeof carved->stack);
    leave_steps_to_thread(&attributes, guard_neighbour);
}

static void in_memcpy(void)
{
    static char from[4 << 20], to[sizeof from];
    void *(*volatile copy)(void *, const void *, size_t) = memcpy;
    from[sizeof from - 1]++;
    copy(to, from, sizeof from);
    EXPECT(to[sizeof to - 1] == from[sizeof from - 1]);
}

static void read_clock(void)
{
    for (int i = 0; i < 1000; i++)
        clock_ns();
}

static void reset_signals(void)
{
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    compute(20000000);
}

#if defined __x86_64__ && defined __GLIBC__
void spin_in_sequence(void *area);

static void in_sequence(void)
{
    spin_in_sequence((char *)__builtin_thread_pointer() + __rseq_offset);
}
#endif

const struct scenario computing[] = {
    {"registers", NULL, with_registers},
    {"thread-state", set_thread_state, with_thread_state},
#ifdef __GLIBC__
    {"coroutine", NULL, on_coroutine},
    {"roomy-coroutine", NULL, on_roomy_coroutine},
#endif
    {"stack-bottom", NULL, at_stack_bottom},
    {"heap-stack", move_to_heap_stack, NULL},
    {"memcpy", NULL, in_memcpy},
#if defined __x86_64__ && defined __GLIBC__
    {"sequence", NULL, in_sequence},
#endif
    {"clock", NULL, read_clock},
    {"reset-signals", NULL, reset_signals},
    {0},
};
