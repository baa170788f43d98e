/* The library that host.c starts with. Its loader calls are jumps, once optimised. */
#include <dlfcn.h>

int helper_step(int value)
{
    return value + 1;
}

void *helper_open(const char *path, int flags)
{
    return dlopen(path, flags);
}

void *helper_find_next(const char *name)
{
    return dlsym(RTLD_NEXT, name);
}

int helper_has(const char *name)
{
    return dlsym(RTLD_DEFAULT, name) != 0;
}
