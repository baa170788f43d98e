/* The plugins of host.c. The build picks one by its macro. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

int helper_step(int value);
int helper_has(const char *name);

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

/* It sends every call of the rivals to a function of its own. */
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

#ifdef IDLE_ALLOCATOR
void *malloc(size_t size)
{
    (void)size;
    abort();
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

/* The function has nothing to do with libc's of that name, and its second argument is RLIMIT_AS. */
#ifdef OWN_PRLIMIT
int prlimit(int a, int b, const char *c, int d, int e, int f)
{
    return a + b + *c + d + e + f;
}

int ask(void)
{
    return prlimit(0, 9, "", 0, 100, 1000);
}
#endif

#ifdef CODE_HIDER
__asm__(".pushsection .text; .balign 65536; spare_code: .skip 65536; .popsection");

int hide_code(void)
{
    extern __attribute__((visibility("hidden"))) char spare_code[];
    return helper_step(munmap(spare_code, 65536));
}
#endif

#ifdef DATA_HIDER
_Alignas(65536) void (*vault[65536 / sizeof(void *)])(void *) = {free, (void (*)(void *))abort};

int hide_data(void)
{
    return mprotect((void *)vault, sizeof vault, PROT_NONE);
}
#endif

/* It closes the page that its first variable shares with its lazy imports. */
#ifdef TABLE_HIDER
static volatile int first_variable = 1;

int hide_table(void)
{
    size_t size = (size_t)getpagesize();
    return mprotect((void *)((size_t)&first_variable / size * size), size, PROT_NONE);
}
#endif

/* LLVM's libunwind is known by this name, and from release 14 by another as well. */
#ifdef OLD_UNWINDER
void add_table(void) __asm__("__unw_add_dynamic_fde");

void add_table(void)
{
}
#endif

/* As OpenMP's threadprivate arrays can be. */
#ifdef THREAD_LOCALS
_Thread_local char thread_locals[16 << 20];
#endif

#ifdef FREE_WRAPPER
void free(void *block) /* NOLINT(readability-inconsistent-declaration-parameter-name) */
{
    static void (*next)(void *);
    next = next ? next : (void (*)(void *))dlsym(RTLD_NEXT, "free");
    next(block);
}
#endif

#ifdef FREE_SEEKER
int free_by_pointer(void)
{
    void (*found)(void *) = (void (*)(void *))dlsym(RTLD_DEFAULT, "free");
    found(malloc(1));
    return 1;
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

/* The same with an allocator's function. The "block" tells which definition was reached. */
#ifdef ALLOCATOR
void *mi_malloc(size_t size)
{
    return (void *)(size * ALLOCATOR);
}
#endif

#ifdef ALLOCATOR_USER
void *mi_malloc(size_t size);

int ask(void)
{
    return (int)(size_t)mi_malloc(10);
}
#endif

/* Two plugins of one shape, so that the only import of each has its slot at the same address. */
#ifdef TWIN
int use_import(void)
{
    return TWIN == 1 ? helper_step(1) : dlsym(RTLD_DEFAULT, "puts") != NULL;
}
#endif

#ifdef POOL
static char pool[1 << 16] __attribute__((aligned(16)));
int pool_calls;

void *malloc(size_t size)
{
    return size <= 64 ? pool + 64 * (pool_calls++ % 1024) : NULL;
}

void free(void *block)
{
    if ((char *)block < pool || (char *)block >= pool + sizeof pool)
        _exit(9);
}
#endif

#ifdef POOL_USER
extern int pool_calls;
static void *early;

/* So malloc is bound when perch comes, and free is not. */
__attribute__((constructor)) static void allocate_early(void)
{
    early = malloc(32);
}

int use_pool(void)
{
    free(early);
    early = malloc(32);
    return pool_calls;
}
#endif

/* Each also calls the function, so the linker gives both uses one slot. */
#ifdef ADDRESS_TAKER
void *helper_address(void);

int compare(void)
{
    void *volatile address = (void *)helper_step;
    return helper_step(address == helper_address());
}
#endif

/* A patch takes the place of the only load of the address. */
#ifdef TAKER_AT_ENTRY
void *helper_address(void);

__attribute__((noinline)) void *address_of_step(void)
{
    return (void *)helper_step;
}

int compare(void)
{
    return helper_step(address_of_step() == helper_address());
}
#endif

/* So much code that perch reads it from the file. */
#ifdef LARGE
__asm__(".pushsection .text; .skip 3 << 20; .popsection");
#endif

#ifdef VECTOR_TAKER
void *helper_address(void);

int compare(void)
{
    void *address;
    __asm__("pinsrq $0, helper_step@GOTPCREL(%%rip), %%xmm0; movq %%xmm0, %0"
            : "=r"(address)
            :
            : "xmm0");
    return helper_step(address == helper_address());
}
#endif

#ifdef CALLER_OF_OCAML
void *camlHelper_caller(void);

int is_own_caller(void)
{
    Dl_info caller, self;
    return dladdr(camlHelper_caller(), &caller) && dladdr((void *)is_own_caller, &self) &&
           caller.dli_fbase == self.dli_fbase;
}
#endif

#ifdef CALLER_OF_GO
__attribute__((noinline)) void *go_function(void) __asm__("main.work");

void *go_function(void)
{
    return __builtin_return_address(0);
}

int is_own_caller(void)
{
    return (size_t)((char *)go_function() - (char *)is_own_caller) < 256;
}
#endif

/* It gives the last byte of a result that fills an SVE register. */
#if defined WIDE_VECTORS && defined __aarch64__
__asm__(".pushsection .text; .arch_extension sve; .globl fill_vector, ask\n"
        ".type fill_vector, %function; .variant_pcs fill_vector; .type ask, %function\n"
        "fill_vector: mov z0.b, #7; ret\n"
        "ask: stp x29, x30, [sp, #-16]!; bl fill_vector; ptrue p0.b; lastb w0, p0, z0.b\n"
        "ldp x29, x30, [sp], #16; ret; .popsection");
#endif

/* Preloaded, it hides from the unwinder every module that came later. */
#ifdef LIST_KEEPER
static struct dl_phdr_info kept[64];
static int kept_count;

/* As an in-process loader has it, which does not make this the system's. */
void *find_thread_local(void *index) __asm__("__tls_get_addr");

void *find_thread_local(void *index)
{
    return ((void *(*)(void *))dlsym(RTLD_NEXT, "__tls_get_addr"))(index);
}

static int keep(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    kept[kept_count++] = *info;
    return 0;
}

__attribute__((constructor)) static void keep_all(void)
{
    ((__typeof__(&dl_iterate_phdr))dlsym(RTLD_NEXT, "dl_iterate_phdr"))(keep, NULL);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int dl_iterate_phdr(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context)
{
    int result = 0;
    for (int i = 0; !result && i < kept_count; i++)
        result = visit(&kept[i], sizeof *kept, context);
    return result;
}
#endif

/* The runtime of clang's -fsanitize-cfi-cross-dso is known by this name. */
#ifdef CALL_CHECKER
void check_call(void) __asm__("__cfi_slowpath");

void check_call(void)
{
}
#endif

/* Generated code calls a callback that ends in a jump. It is built in, as V8's is, or a copy. */
#ifdef ENGINE
void *helper_caller(void);
__attribute__((visibility("hidden"))) extern char generated[], generated_end[];
#ifdef __aarch64__
#define CALL_FIRST_ARGUMENT "stp x29, x30, [sp, #-16]!; blr x0; ldp x29, x30, [sp], #16; ret"
#else
#define CALL_FIRST_ARGUMENT "push %rax; call *%rdi; pop %rcx; ret"
#endif
__asm__(".pushsection .text; .balign 16; generated: " CALL_FIRST_ARGUMENT "; generated_end:\n"
        ".globl JSEvaluateScript; .type JSEvaluateScript, %function; JSEvaluateScript: ret\n"
        ".popsection");

static void *callback(void)
{
    return helper_caller();
}

static int finds_caller_in(char *code)
{
    char *caller = ((void *(*)(void *(*)(void)))(void *)code)(callback);
    return caller > code && caller < code + (generated_end - generated);
}

int run_built_in(void)
{
    return helper_step(finds_caller_in(generated)) - 1;
}

int run_copy(void)
{
    size_t size = (size_t)(generated_end - generated);
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, generated, size);
    __builtin___clear_cache(copy, copy + size);
    mprotect(copy, size, PROT_READ | PROT_EXEC);
    return helper_step(finds_caller_in(copy)) - 1;
}
#endif

/* Its mremap is not libc's, and has a result of two words. */
#ifdef OWN_MREMAP
struct pair {
    long first, second;
};

__attribute__((noinline)) struct pair own_mremap(long first, long second) __asm__("mremap");

struct pair own_mremap(long first, long second)
{
    return (struct pair){first, second};
}

int ask(void)
{
    return (int)own_mremap(2, 3).second;
}
#endif

/* Points its own import at a mock, as some test frameworks do. */
#ifdef MOCKER
#ifdef __x86_64__
/* It starts as a PLT's way into the loader does. */
__attribute__((visibility("hidden"))) int mock(int value);
__asm__(".pushsection .text; mock: push $1041; pop %rax; lea -1000(%rax, %rdi), %eax; ret; "
        ".popsection");
#else
static int mock(int value)
{
    return value + 41;
}
#endif

int call_mock(void)
{
    return helper_step(1);
}

static void **mocked;

static void **find_slot(const void *value)
{
    struct link_map *self = NULL;
    Dl_info info;
    dladdr1((void *)mock, &info, (void **)&self, RTLD_DL_LINKMAP);
    const ElfW(Dyn) *entry = self->l_ld;
    while (entry->d_tag != DT_PLTGOT)
        entry++;
    void **slot = (void **)entry->d_un.d_ptr;
    while (*slot != value)
        slot++;
    return slot;
}

int install_mock(void)
{
    helper_step(1);
    *(mocked = find_slot(dlsym(RTLD_DEFAULT, "helper_step"))) = (void *)mock;
    return call_mock();
}

/* This one is in another library, and its owner looks for it again. */
int install_distant_mock(void)
{
    install_mock();
    *mocked = dlsym(RTLD_DEFAULT, "labs");
    return call_mock();
}

/* The same for a function that libc picks with a resolver. */
int install_time_mock(void)
{
    void **slot = find_slot(time(NULL) ? dlsym(RTLD_DEFAULT, "time") : NULL);
    *(mocked = slot) = dlsym(RTLD_DEFAULT, "helper_step");
    return 1;
}

int has_time_mock(void)
{
    return *mocked == dlsym(RTLD_DEFAULT, "helper_step");
}

int has_distant_mock(void)
{
    return *mocked == dlsym(RTLD_DEFAULT, "labs");
}
#endif

/* It has an allocator under another name, and frees a block of the program's allocator. */
#ifdef PREFIXED_ALLOCATOR
void *mi_malloc(size_t size)
{
    (void)size;
    return NULL;
}

int free_a_copy(void)
{
    free(strdup("copied by libc"));
    return 1;
}
#endif

/* More imports than PyTorch has. */
#ifdef MANY
#ifdef __aarch64__
#define CALL "bl many_\\@"
#define ENTER "stp x29, x30, [sp, #-16]!"
#define LEAVE "ldp x29, x30, [sp], #16"
#else
#define CALL "call many_\\@@PLT"
#define ENTER "push %rax"
#define LEAVE "pop %rax"
#endif
__asm__(".pushsection .text\n"
        ".macro one; " CALL "; .subsection 1; .globl many_\\@; .type many_\\@, %function\n"
        "many_\\@: ret; .subsection 0; .endm\n"
        ".globl call_all; .type call_all, %function; call_all: " ENTER "\n"
        ".rept 40000; one; .endr; " LEAVE "; ret; .popsection");
#endif
