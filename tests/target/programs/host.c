/*
 * A program with plugins. It obeys one line at a time, prints what it saw, and answers "done":
 *   open PATH FLAGS, open-in-base PATH FLAGS, close PATH, call PATH FUNCTION COUNT, or one of the
 * actions below.
 */
#include "host.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A plugin's destructor sets this. */
_Thread_local int host_unloads;

/* These come before libc's, but for a module that was opened with RTLD_DEEPBIND. */
long gethostid(void)
{
    return 42;
}

int mlockall(int flags)
{
    return 100 + flags;
}

void expect(int holds, const char *what)
{
    if (!holds) {
        dprintf(STDOUT_FILENO, "broken: %s\n", what);
        _exit(9);
    }
}

void *open_plugin(const char *path, int flags)
{
    void *handle = dlopen(path, flags);
    if (!handle)
        expect(0, dlerror());
    return handle;
}

void close_plugin(const char *path)
{
    void *handle = open_plugin(path, RTLD_LAZY | RTLD_NOLOAD);
    dlclose(handle);
    dlclose(handle);
}

/* The number then goes to a file that is locked. */
static void open_by_descriptor(const char *path)
{
    char name[64];
    int fd = open(path, O_RDONLY);
    snprintf(name, sizeof name, "/proc/self/fd/%d", fd);
    open_plugin(name, RTLD_NOW);
    close(fd);
    expect(open("locked", O_RDWR | O_CREAT, 0600) == fd && lockf(fd, F_LOCK, 0) == 0, "the lock");
}

static void call(const char *path, const char *name, long count)
{
    void *handle = open_plugin(path, RTLD_LAZY | RTLD_NOLOAD);
    int (*function)(void) = dlsym(handle, name), result = 0;
    while (count--)
        result = function();
    dlclose(handle);
    dprintf(STDOUT_FILENO, "%s of %s gave %d\n", name, path, result);
}

static void open_briefly(long count)
{
    while (count--)
        dlclose(open_plugin("libpool.so", RTLD_NOW));
}

static void keep_timer(long is_old)
{
    static timer_t timer;
    struct sigevent silent = {.sigev_notify = SIGEV_NONE};
    expect(is_old || timer_create(CLOCK_MONOTONIC, &silent, &timer) == 0, "a new timer");
    expect(timer_gettime(timer, &(struct itimerspec){0}) == 0, "the program's timer");
}

/* Each dlclose must unload the plugin at once, on this thread. */
static void reload(long count)
{
    for (int before = host_unloads; count--;) {
        void *handle = open_plugin("libreloaded.so", count % 2 ? RTLD_LAZY : RTLD_NOW);
        errno = ENOLINK;
        int (*function)(void) = dlsym(handle, "step_once");
        expect(errno == ENOLINK && !dlerror(), "errno and dlerror are as they were");
        expect(function() == 2, "the plugin's result");
        dlclose(handle);
        expect(host_unloads == ++before, "the plugin was unloaded");
    }
}

static sem_t inside, finished;

static int wait_in_callback(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)info, (void)size, (void)unused;
    sem_post(&inside);
    while (sem_wait(&finished) != 0)
        continue;
    return dlsym(RTLD_DEFAULT, "puts") ? 1 : -1;
}

static void *iterate(void *unused)
{
    expect(dl_iterate_phdr(wait_in_callback, NULL) == 1, "the lookup in a callback");
    return unused;
}

/* One thread holds the lock on the loader's list until another's dlsym has returned. */
static void look_up_beside_callback(long count)
{
    for (pthread_t thread; count--; pthread_join(thread, NULL)) {
        void *handle = open_plugin("libreloaded.so", RTLD_LAZY);
        pthread_create(&thread, NULL, iterate, NULL);
        sem_wait(&inside);
        expect(dlsym(handle, "step_once") != NULL, "the lookup beside a callback");
        sem_post(&finished);
    }
}

/* Only this program's run path has the plugin, and only from here is the next helper_step found. */
static void jump_to_loader(long count)
{
    while (count--) {
        expect(helper_open("libhidden.so", RTLD_NOW) != NULL, "the run path");
        expect(helper_find_next("helper_step") != NULL, "RTLD_NEXT");
    }
}

static void jump_to_loader_later(long unused)
{
    (void)unused;
    expect(helper_open_later("libhidden.so", RTLD_NOW) != NULL, "the run path, later");
}

static sigjmp_buf way_out;

static void time_out(int number)
{
    (void)number;
    siglongjmp(way_out, 1);
}

/* Leaves a hot loop of calls by a jump from a handler, many times. */
static void jump_from_handler(long count)
{
    signal(SIGALRM, time_out);
    for (volatile long left = count; left > 0; left--) {
        if (sigsetjmp(way_out, 1))
            continue;
        ualarm(200, 0);
        for (;;)
            helper_step(1);
    }
    helper_step(1);
}

__attribute__((noinline)) static void jump_from_deep(void)
{
    volatile char room[1 << 16] = {0};
    helper_jump(way_out);
    (void)room[0];
}

static void jump_and_spin(long unused)
{
    (void)unused;
    if (!sigsetjmp(way_out, 0))
        jump_from_deep();
    for (dprintf(STDOUT_FILENO, "done\n");;)
        continue;
}

/* To another thread's getenv, this is how the environment can look during a setenv. */
static void spoil_environment(long unused)
{
    static char *freed[] = {(char *)1, NULL};
    (void)unused;
    environ = freed;
}

static int unprotect(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++) {
        uintptr_t start = info->dlpi_addr + segment->p_vaddr, lead = start % (size_t)getpagesize();
        if (segment->p_type == PT_GNU_RELRO)
            mprotect((void *)(start - lead), lead + segment->p_memsz, PROT_READ | PROT_WRITE);
    }
    return 1;
}

/* As a program does that hooks its own imports. */
static void make_imports_writable(long unused)
{
    (void)unused;
    dl_iterate_phdr(unprotect, NULL);
}

static int refuse_stranger(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct stat file;
    expect(stat(info->dlpi_name, &file) != 0 || S_ISREG(file.st_mode), info->dlpi_name);
    return 0;
}

/* As a debugger would open them, once the lowest descriptors are pipes. */
static void look_up_module_files(long count)
{
    for (int ends[2]; count--;)
        expect(pipe(ends) == 0, "a pipe");
    dl_iterate_phdr(refuse_stranger, NULL);
}

static void set_unreadable_limit(long unused)
{
    (void)unused;
    const struct rlimit *limit = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    expect(setrlimit(RLIMIT_AS, limit) == -1 && errno == EFAULT, "setrlimit's error");
    expect(prlimit(0, RLIMIT_AS, limit, NULL) == -1 && errno == EFAULT, "prlimit's error");
}

/* The filter allows just what this thread will need. */
static void set_limit_in_sandbox(long unused)
{
    (void)unused;
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_prlimit64, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_read, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    struct rlimit limit;
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    expect(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0, "the filter");
    expect(getrlimit(RLIMIT_AS, &limit) == 0 && setrlimit(RLIMIT_AS, &limit) == 0, "the limit");
}

static _Atomic int is_sandboxed, wants_lookup;

/* It may make no system call at all. */
static void *churn_in_sandbox(void *unused)
{
    struct sock_filter steps[] = {BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    churn(1);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    expect(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0, "the filter");
    for (is_sandboxed = 1; is_sandboxed; churn(1)) {
        if (wants_lookup)
            wants_lookup = !dlsym(RTLD_DEFAULT, "helper_step");
        for (volatile int i = 0; i < 10000; i++)
            continue;
    }
    return unused;
}

static void start_sandboxed_thread(long unused)
{
    (void)unused;
    pthread_create(&(pthread_t){0}, NULL, churn_in_sandbox, NULL);
    while (!is_sandboxed)
        usleep(1000);
}

static void look_up_in_sandbox(long unused)
{
    (void)unused;
    for (wants_lookup = 1; wants_lookup;)
        usleep(1000);
}

static void allocate(long mebibytes)
{
    void *volatile block = malloc((size_t)mebibytes << 20);
    expect(block != NULL, "a large allocation");
    free(block);
}

__attribute__((noinline)) void churn(long count)
{
    while (count--) {
        char text[64], *volatile block = malloc(4096);
        snprintf(text, sizeof text, "%d", helper_step((int)count));
        expect(strlen(strcpy(block, text)) > 0, "a copy");
        free(block);
    }
}

static void free_by_variable(long count)
{
    while (count--)
        helper_release(helper_new(777));
}

static void expect_plain_variable(long unused)
{
    (void)unused;
    expect(helper_release == dlsym(RTLD_DEFAULT, "free"), "the variable's value");
}

static void forbid_counter(long mode)
{
    if (prctl(PR_SET_TSC, mode) != 0)
        dprintf(STDOUT_FILENO, "the counter cannot be forbidden\n");
}

static void churn_and_check_float_flags(long count)
{
    feclearexcept(FE_ALL_EXCEPT);
    churn(count);
    expect(!fetestexcept(FE_ALL_EXCEPT), "no floating-point flag is set");
}

static const struct {
    const char *name;
    void (*run)(long count);
} actions[] = {
    {"reload", reload},
    {"keep-ask", keep_ask},
    {"ask-after-unseen-open", ask_after_unseen_open},
    {"ask-after-global-open", ask_after_global_open},
    {"ask-after-close", ask_after_close},
    {"ask-under-loader-lock", ask_under_loader_lock},
    {"ask-after-swap", ask_after_swap},
    {"open-briefly", open_briefly},
    {"keep-timer", keep_timer},
    {"callback", look_up_beside_callback},
    {"jump", jump_to_loader},
    {"fork-in-handler", fork_in_handler},
    {"map-in-children", map_in_children},
    {"fork-in-crowd", fork_in_crowd},
    {"jump-later", jump_to_loader_later},
    {"jump-from-handler", jump_from_handler},
    {"jump-and-spin", jump_and_spin},
    {"become-raw-child", become_raw_child},
    {"become-child", become_child},
    {"spoil-environment", spoil_environment},
    {"read-filled", read_filled},
    {"look-up-module-files", look_up_module_files},
    {"free-by-variable", free_by_variable},
    {"expect-plain-variable", expect_plain_variable},
    {"unprotect", make_imports_writable},
    {"set-unreadable-limit", set_unreadable_limit},
    {"set-limit-in-sandbox", set_limit_in_sandbox},
    {"forbid-counter", forbid_counter},
    {"check-float-flags", churn_and_check_float_flags},
    {"coroutine", start_with_return_address},
    {"coroutine-at-top", start_at_very_top},
    {"unwind-from-handler", unwind_from_handler},
    {"suspend-openers", suspend_openers},
    {"resume-first-opener", resume_first_opener},
    {"churn-below-guard", churn_below_guard},
    {"compute-in-guard", compute_in_guard},
    {"start-sandboxed-thread", start_sandboxed_thread},
    {"look-up-in-sandbox", look_up_in_sandbox},
    {"allocate", allocate},
    {"churn", churn},
};

static void obey(char *line)
{
    long number = strtol(strrchr(line, ' '), NULL, 10);
    const char *verb = strsep(&line, " "), *path = strsep(&line, " ");
    if (strcmp(verb, "open") == 0)
        open_plugin(path, (int)number);
    /* No flag is to be read from the address of the name. */
    static _Alignas(512) char name[256];
    if (strcmp(verb, "open-in-base") == 0)
        expect(dlmopen(LM_ID_BASE, strcpy(name, path), (int)number) != NULL, "dlmopen");
    if (strcmp(verb, "open-by-descriptor") == 0)
        open_by_descriptor(path);
    if (strcmp(verb, "close") == 0)
        close_plugin(path);
    if (strcmp(verb, "call") == 0)
        call(path, strsep(&line, " "), number);
    for (size_t i = 0; i < sizeof actions / sizeof *actions; i++)
        if (strcmp(verb, actions[i].name) == 0)
            actions[i].run(number);
}

int main(void)
{
    char line[256];
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    sem_init(&inside, 0, 0);
    sem_init(&finished, 0, 0);
    while (write(STDOUT_FILENO, "done\n", 5) == 5 && fgets(line, sizeof line, stdin))
        obey(line);
    _exit(0);
}
