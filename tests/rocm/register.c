/*
 * A strict stand-in for ROCm's librocprofiler-register. It reports each call on stdout, and ends
 * the process if it is called on the wrong thread or out of turn.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { SUCCESS = 0, NO_TOOLS = 1, DEADLOCK = 2, INVALID_ARGUMENT = 8, NOT_AVAILABLE = 9 };

static const char *proper_thread;
static char *first_path;
static int attached;
static pthread_barrier_t started;
/* ROCm holds this while a runtime registers, and while it loads the tools. */
static pthread_mutex_t registration = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

static void *help(void *unused)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_NAME, "rocp-bg-attach");
    pthread_barrier_wait(&started);
    pthread_mutex_lock(&mutex);
    while (pthread_cond_wait(&never, &mutex) == 0)
        continue;
    abort();
    return unused;
}

/* ROCP_TOOL_ATTACH enables attaching; STAND_IN_OLD leaves out the thread, as ROCm 7.1 does. */
void stand_in_start(void)
{
    pthread_t thread;
    if (!getenv("ROCP_TOOL_ATTACH"))
        return;
    proper_thread = getenv("STAND_IN_OLD") ? "perch-agent" : "rocp-bg-attach";
    pthread_barrier_init(&started, NULL, 2);
    if (!getenv("STAND_IN_OLD") && pthread_create(&thread, NULL, help, NULL) == 0)
        pthread_barrier_wait(&started);
}

/* What a runtime such as HIP calls when it starts. This one gives up at once where ROCm waits. */
int stand_in_register(void)
{
    return pthread_mutex_trylock(&registration) == 0 && pthread_mutex_unlock(&registration) == 0;
}

static void insist(int holds, const char *what)
{
    if (!holds) {
        dprintf(STDOUT_FILENO, "broken: %s\n", what);
        _exit(9);
    }
}

static void check_thread(void)
{
    char name[16];
    prctl(PR_GET_NAME, name);
    insist(strcmp(name, proper_thread) == 0, "called on the wrong thread");
}

static void apply_environment(const char *buffer)
{
    insist((uintptr_t)buffer % sizeof(uint32_t) == 0, "the buffer is not aligned");
    const char *end = buffer + sizeof(uint32_t);
    for (uint32_t count = *(const uint32_t *)(const void *)buffer; count--;) {
        const char *value = end + strlen(end) + 1;
        insist(setenv(end, value, 1) == 0, "a variable's name is invalid");
        end = value + strlen(value) + 1;
    }
    dprintf(STDOUT_FILENO, "buffer ");
    for (const char *byte = buffer; byte < end; byte++)
        dprintf(STDOUT_FILENO, "%02x", (unsigned char)*byte);
    dprintf(STDOUT_FILENO, "\n");
}

/* Like the SDK up to 1.4.1, this aborts if a tool cannot be loaded. */
static void load_tools(const char *path)
{
    char *list = strdup(path), *rest = list;
    for (char *name; (name = strsep(&rest, ":"));) {
        void *tool = dlopen(name, RTLD_NOW);
        if (!tool)
            abort();
        void *(*configure)(uint32_t, const char *, uint32_t, void *) =
            dlsym(tool, "rocprofiler_configure");
        if (configure)
            configure(10402, "1.4.2", 0, NULL);
    }
    free(list);
}

static void *finish(void *unused)
{
    return unused;
}

static void start_threads(void)
{
    pthread_t thread;
    for (int i = 0; i < 20; i++)
        insist(!pthread_create(&thread, NULL, finish, NULL) && !pthread_join(thread, NULL),
               "no thread");
}

/* The upper half of the result is not zero, as it need not be for an enum. */
uint64_t rocprofiler_register_attach(const char *environment, const char *path)
{
    if (!proper_thread)
        return NOT_AVAILABLE;
    check_thread();
    insist(!attached, "attached twice");
    if (first_path && strcmp(first_path, path) != 0)
        return INVALID_ARGUMENT;
    setenv("ROCP_TOOL_LIBRARIES", path, 1);
    apply_environment(environment);
    for (const char *gate = getenv("ROCP_TEST_GATE"); gate && access(gate, F_OK) == 0;)
        usleep(2000);
    const char *action = getenv("ROCP_TEST_ACTION");
    if (action && strcmp(action, "crash") == 0)
        __builtin_trap();
    if (action && strcmp(action, "threads") == 0)
        start_threads();
    if (action && strtol(action, NULL, 10))
        return strtoul(action, NULL, 10);
    if (!first_path) {
        if (pthread_mutex_lock(&registration) != 0)
            return DEADLOCK;
        load_tools(getenv("ROCP_TOOL_LIBRARIES"));
        pthread_mutex_unlock(&registration);
        first_path = strdup(path);
    }
    attached = 1;
    dprintf(STDOUT_FILENO, "attach %s\n", path);
    return UINT64_C(0xdead) << 32 | SUCCESS;
}

int rocprofiler_register_detach(void)
{
    check_thread();
    if (!attached)
        return NO_TOOLS;
    attached = 0;
    dprintf(STDOUT_FILENO, "detach\n");
    return SUCCESS;
}
