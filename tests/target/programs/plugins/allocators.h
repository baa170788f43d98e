/* Plugins that have an allocator, or use or wrap one. */

#ifdef IDLE_ALLOCATOR
void *malloc(size_t size)
{
    (void)size;
    abort();
}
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

/* Rival definitions of an allocator's function. The "block" tells which definition was reached. */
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
