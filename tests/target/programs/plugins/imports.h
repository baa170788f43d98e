/* Plugins that do something unusual with their imports, or with the pages of those. */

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
