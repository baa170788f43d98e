/* Stand-ins for runtimes, unwinders and calling conventions that a hook could upset. */

/* LLVM's libunwind is known by this name, and from release 14 by another as well. */
#ifdef OLD_UNWINDER
void add_table(void) __asm__("__unw_add_dynamic_fde");

void add_table(void)
{
}
#endif

/* As a layer does that passes another C library off as glibc, or an old glibc as a new one. */
#ifdef PRETENDER
const char *gnu_get_libc_version(void)
{
    return "2.99";
}

int configure_lookup(void) __asm__("__nss_configure_lookup");

int configure_lookup(void)
{
    return -1;
}
#endif

#ifdef INDIRECT_THREADS
__attribute__((used)) static __typeof__(&pthread_create) choose_creator(void)
{
    return (__typeof__(&pthread_create))dlsym(RTLD_NEXT, "pthread_create");
}

__typeof__(pthread_create) pthread_create __attribute__((ifunc("choose_creator")));
#endif

/* As OpenMP's threadprivate arrays can be. */
#ifdef THREAD_LOCALS
_Thread_local char thread_locals[16 << 20];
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
