/* The library that host.c starts with. Its loader calls are jumps, once optimised. */
#include <dlfcn.h>
#include <execinfo.h>
#include <setjmp.h>
#include <stdlib.h>
#include <unistd.h>

int helper_step(int value)
{
    return value + 1;
}

void *helper_open(const char *path, int flags)
{
    return dlopen(path, flags);
}

void *helper_open_later(const char *path, int flags)
{
    static char line[16];
    return write(STDOUT_FILENO, "waiting\n", 8) == 8 && read(STDIN_FILENO, line, sizeof line) > 0
               ? helper_open(path, flags)
               : NULL;
}

void helper_jump(sigjmp_buf to)
{
    siglongjmp(to, 1);
}

/* Whether an unwinder gets from here to the frame that has this return address. */
void *helper_sought;
int helper_has_found;

void helper_unwind(int unused)
{
    void *frames[64];
    (void)unused;
    for (int count = backtrace(frames, 64); count--;)
        helper_has_found |= frames[count] == helper_sought;
}

void *helper_open_after(void (*pause)(void), const char *path)
{
    pause();
    return dlopen(path, RTLD_NOW);
}

void *helper_find_next(const char *name)
{
    return dlsym(RTLD_NEXT, name);
}

void *helper_address(void)
{
    return (void *)helper_step;
}

/* Named as OCaml names its functions. Its collector could not get past a thunk. */
__attribute__((noinline)) void *camlHelper_caller(void)
{
    return __builtin_return_address(0);
}

/* As a collector does, which looks each return address up. */
__attribute__((noinline)) void *helper_caller(void)
{
    return __builtin_return_address(0);
}

/* As libxml2 has them. A program that uses one gets a copy of the variable. */
void *(*helper_allocate)(size_t size) = malloc;
void (*helper_release)(void *block) = free;

void *helper_new(size_t size)
{
    return helper_allocate(size);
}

int helper_has(const char *name)
{
    return dlsym(RTLD_DEFAULT, name) != 0;
}
