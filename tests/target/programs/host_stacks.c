/* Actions that run on unusual stacks. */
#include "host.h"

#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

static sigjmp_buf out_of_coroutine;

static void end_in_tail_call(void)
{
    helper_jump(out_of_coroutine);
}

/* Some coroutine libraries mark a stack's end so. */
void start_with_return_address(long address)
{
    static char stack[1 << 16];
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&context, end_in_tail_call, 0);
#ifdef __x86_64__
    *(long *)context.uc_mcontext.gregs[REG_RSP] = address;
#else
    context.uc_mcontext.regs[30] = address;
#endif
    if (!sigsetjmp(out_of_coroutine, 0))
        setcontext(&context);
}

/* Nothing is mapped where the first function's return address would be. */
void start_at_very_top(long unused)
{
    (void)unused;
#ifdef __x86_64__
    enum { SIZE = 1 << 16 };
    char *stack = mmap(NULL, SIZE + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack + SIZE, 1, PROT_NONE);
    if (!sigsetjmp(out_of_coroutine, 0))
        __asm__ volatile("mov %0, %%rsp; jmp *%1" : : "r"(stack + SIZE), "r"(end_in_tail_call));
#endif
}

static void handle_by_tail_call(int number)
{
    helper_unwind(number); /* NOLINT(bugprone-signal-handler) */
}

void unwind_from_handler(long unused)
{
    (void)unused;
    helper_sought = __builtin_return_address(0);
    signal(SIGUSR1, handle_by_tail_call);
    raise(SIGUSR1);
    expect(helper_has_found, "the way out of the handler");
}

static ucontext_t scheduler, openers[200], *running;

static void suspend(void)
{
    swapcontext(running, &scheduler);
}

static void open_after_suspension(void)
{
    expect(helper_open_after(suspend, "libhidden.so") != NULL, "the run path, in a coroutine");
}

static void start_opener(ucontext_t *opener)
{
    enum { SIZE = 1 << 16 };
    getcontext(opener);
    /* The heap grows upwards, so perch takes each call to have left the earlier ones. */
    opener->uc_stack = (stack_t){.ss_sp = malloc(SIZE), .ss_size = SIZE};
    opener->uc_link = &scheduler;
    makecontext(opener, open_after_suspension, 0);
    swapcontext(&scheduler, running = opener);
}

void suspend_openers(long count)
{
    for (long i = 0; i < count; i++)
        start_opener(&openers[i]);
    helper_step(0);
}

void resume_first_opener(long unused)
{
    (void)unused;
    swapcontext(&scheduler, &openers[0]);
}

static void churn_for_long(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end; usleep(2000))
        churn(2000);
}

/* The coroutine's stack is a part of this thread's, with a guard page above it. */
void churn_below_guard(long unused)
{
    (void)unused;
    size_t page = (size_t)getpagesize();
    char room[5 << 16];
    char *guard = (char *)((uintptr_t)(room + sizeof room) / page * page - page);
    ucontext_t caller, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = room, .ss_size = (size_t)(guard - room)};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, churn_for_long, 0);
    expect(mprotect(guard, page, PROT_NONE) == 0, "the guard");
    swapcontext(&caller, &coroutine);
    mprotect(guard, page, PROT_READ | PROT_WRITE);
}

static volatile sig_atomic_t is_time_up;

static void end_time(int number)
{
    is_time_up = number;
}

/* Its frame ends inside the guard page, which it never touches. */
__attribute__((noinline)) static void compute_at(const char *place)
{
    char *end = __builtin_alloca((size_t)((char *)__builtin_frame_address(0) - place));
    __asm__ volatile("" : : "r"(end));
    while (!is_time_up)
        continue;
}

/* As a program is that recovers from overflows, just before the fault. */
void compute_in_guard(long milliseconds)
{
    static char other_stack[1 << 17];
    size_t page = (size_t)getpagesize();
    char *guard = (char *)((uintptr_t)__builtin_frame_address(0) / page * page - 4 * page);
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = end_time, .sa_flags = SA_ONSTACK}, NULL);
    ualarm((useconds_t)milliseconds * 1000, 0);
    expect(mprotect(guard, page, PROT_NONE) == 0, "the guard");
    compute_at(guard + page / 2);
    mprotect(guard, page, PROT_READ | PROT_WRITE);
}
