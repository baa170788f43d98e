/* Wraps functions that perch's tools call, and looks the real ones up every time. */
#include <dlfcn.h>
#include <sys/mman.h>

void *dlopen(const char *path, int flags)
{
    return ((__typeof__(&dlopen))dlsym(RTLD_NEXT, "dlopen"))(path, flags);
}

int mprotect(void *address, size_t length, int protection)
{
    return ((__typeof__(&mprotect))dlsym(RTLD_NEXT, "mprotect"))(address, length, protection);
}
