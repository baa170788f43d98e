/* Plugins that try how imports are bound, and when modules come and go. */

#ifdef RELOADED
extern _Thread_local int host_unloads;

int step_once(void)
{
    return helper_step(1);
}

__attribute__((constructor)) static void look_around(void)
{
    helper_has("no_such_function");
    dlerror();
}

__attribute__((destructor)) static void count_unload(void)
{
    host_unloads++;
}
#endif

/* Each layer depends on the one below, and calls dlsym before it is ready. */
#ifdef LAYER
extern int layers_ready;
#if LAYER == 0
int layers_ready;
#endif

__attribute__((constructor)) static void get_ready(void)
{
    if (helper_has("no_such_function") || layers_ready++ != LAYER)
        abort();
}
#endif

/* Rival definitions of one function, and for each a plugin that depends on it. */
#ifdef DEFINER
int rival(void)
{
    return DEFINER;
}
#endif

/* Its resolver keeps the agent for a while in the middle of binding an import. */
#ifdef SLOW_DEFINER
static int own_rival(void)
{
    return 1;
}

__attribute__((used)) static int (*resolve(void))(void)
{
    return write(STDOUT_FILENO, "resolving\n", 10) == 10 && usleep(300000) == 0 ? own_rival : NULL;
}

int rival(void) __attribute__((ifunc("resolve")));
#endif

/* Its resolver tries something out, as some do with an instruction, and catches the signal. */
#ifdef PROBING_DEFINER
static sigjmp_buf after_probe;

static void end_probe(int number)
{
    siglongjmp(after_probe, number);
}

static int own_rival(void)
{
    return 3;
}

__attribute__((used)) static int (*resolve(void))(void)
{
    struct sigaction before;
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = end_probe}, &before);
    if (!sigsetjmp(after_probe, 1))
        *(volatile char *)(void *)own_rival = 0;
    sigaction(SIGSEGV, &before, NULL);
    return own_rival;
}

int rival(void) __attribute__((ifunc("resolve")));
#endif

/* It sends every call of the rivals to a function of its own, and stands in for some that perch
 * needs. */
#ifdef AUDITOR
static int audited_rival(void)
{
    return 9;
}

unsigned la_version(unsigned version)
{
    return version;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-non-const-parameter)
 */
unsigned la_objopen(struct link_map *map, Lmid_t space, uintptr_t *cookie)
{
    (void)map, (void)space, (void)cookie;
    return LA_FLG_BINDTO | LA_FLG_BINDFROM;
}

uintptr_t la_symbind64(Elf64_Sym *symbol, unsigned index, uintptr_t *from, uintptr_t *to,
                       unsigned *flags, const char *name)
{
    (void)index, (void)from, (void)to, (void)flags;
    if (strcmp(name, "dl_iterate_phdr") == 0 || strcmp(name, "sigaction") == 0 ||
        strstr(name, "tool_attach") || strstr(name, "tool_detach"))
        return (uintptr_t)abort;
    return strcmp(name, "rival") == 0 ? (uintptr_t)audited_rival : symbol->st_value;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-non-const-parameter) */
#endif

#ifdef ASKER
int rival(void);

int ask(void)
{
    return 10 * rival();
}
#endif

/* It has imports on either side of the one that is asked for. */
#ifdef BUSY_ASKER
int ask_others(void)
{
    return getpid() + getppid() + (int)getuid() + (int)sleep(0) + helper_step(0);
}
#endif

/* The program defines these functions as well. The second is one that the tools watch. */
#ifdef NAMESAKE_OF_LIBC
int ask(void)
{
    return (int)gethostid() + mlockall(0);
}
#endif

#ifdef FORWARDING_DEFINER
__attribute__((used)) static int (*resolve(void))(void)
{
    return getpagesize;
}

int rival(void) __attribute__((ifunc("resolve")));
#endif

/* A thread of its own stays in the loader, in the middle of binding the import, until it is let go.
 */
#ifdef STALLING_DEFINER
static sem_t gate;
static pthread_t stalled;

static int own_rival(void)
{
    return 1;
}

__attribute__((used)) static int (*resolve(void))(void)
{
    if (pthread_self() == stalled && write(STDOUT_FILENO, "stalled\n", 8) == 8)
        sem_wait(&gate);
    return own_rival;
}

int rival(void) __attribute__((ifunc("resolve")));

static void *call_rival(void *unused)
{
    stalled = pthread_self();
    return rival() ? unused : NULL;
}

int stall(void)
{
    return sem_init(&gate, 0, 0) || pthread_create(&(pthread_t){0}, NULL, call_rival, NULL);
}

int let_go(void)
{
    return sem_post(&gate) || pthread_join(stalled, NULL);
}
#endif

/* Both call the function through a lazy slot, and it sleeps once. */
#ifdef DESCENDER
int descend(int depth);

/* The compiler would bind a function's call to itself. */
__attribute__((noinline)) static int step_down(int depth) /* NOLINT(misc-no-recursion) */
{
    return descend(depth - 1) + 1;
}

int descend(int depth) /* NOLINT(misc-no-recursion) */
{
    return depth ? step_down(depth) : usleep(200000);
}
#endif

#ifdef DESCENDER_USER
int descend(int depth);

int ask(void)
{
    return descend(3) + 1;
}
#endif

#ifdef OPENER
void *open_for_caller(const char *path)
{
    return dlopen(path, RTLD_NOW);
}
#endif

/* Its thread opens a library that only this plugin's run path has. */
#ifdef OPENER_USER
void *open_for_caller(const char *path);

static void *open_again_and_again(void *unused)
{
    for (void *handle; (handle = open_for_caller("libhidden.so")); usleep(20000))
        dlclose(handle);
    abort();
    return unused;
}

__attribute__((constructor)) static void start_opening(void)
{
    pthread_create(&(pthread_t){0}, NULL, open_again_and_again, NULL);
}
#endif

/* Two plugins of one shape, so that the only import of each has its slot at the same address. */
#ifdef TWIN
int use_import(void)
{
    return TWIN == 1 ? helper_step(1) : dlsym(RTLD_DEFAULT, "puts") != NULL;
}
#endif
