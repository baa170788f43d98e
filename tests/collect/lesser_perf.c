/* Preloaded into perch, makes perf_event_open act as under gVisor, as before Linux 6.0, or as where
 * an exit gives no count. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

long syscall(long number, long a, long b, long c, long d, long e, long f);

long syscall(long number, long a, long b, long c, long d, long e, long f)
{
    const char *kind = number == SYS_perf_event_open ? getenv("LESSER_PERF") : NULL;
    if (kind && strcmp(kind, "absent") == 0) {
        errno = ENODEV;
        return -1;
    }
    if (kind && strcmp(kind, "silent") == 0) {
        ((struct perf_event_attr *)a)->inherit_stat = 0;
    } else if (kind && ((const struct perf_event_attr *)a)->read_format) {
        errno = EINVAL;
        return -1;
    }
    return ((long (*)(long, ...))dlsym(RTLD_NEXT, "syscall"))(number, a, b, c, d, e, f);
}
