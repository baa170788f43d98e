/* Preloaded, this makes every file lock fail with the errno in LOCK_ERRNO, as some file systems do.
 */
#include <dlfcn.h>
#include <errno.h>
#include <linux/fcntl.h>
#include <stdlib.h>

#define EXPORTED __attribute__((visibility("default")))

EXPORTED int fcntl(int fd, int command, long argument);
EXPORTED int fcntl64(int fd, int command, long argument);

int fcntl(int fd, int command, long argument)
{
    if ((command >= F_GETLK && command <= F_SETLKW) ||
        (command >= F_OFD_GETLK && command <= F_OFD_SETLKW)) {
        const char *number = getenv("LOCK_ERRNO");
        errno = number ? (int)strtol(number, NULL, 10) : ENOSYS;
        return -1;
    }
    return ((int (*)(int, int, ...))dlsym(RTLD_NEXT, "fcntl"))(fd, command, argument);
}

int fcntl64(int fd, int command, long argument)
{
    return fcntl(fd, command, argument);
}
