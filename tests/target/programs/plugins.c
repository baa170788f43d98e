/* The plugins of host.c. The build picks one by its macro. */
#include <dlfcn.h>
#include <stdlib.h>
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

#ifdef ASKER
int rival(void);

int ask(void)
{
    return 10 * rival();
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
