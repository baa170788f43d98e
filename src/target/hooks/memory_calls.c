#include "target/hooks/memory_calls.h"

#include "target/common/nursery.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>

/*
 * The kernel reads the limit before it rejects the resource. The program is about to make this same
 * system call, whereas its seccomp filter might kill it for any other.
 */
static bool is_readable(const struct rlimit *limit)
{
    enum { NO_RESOURCE = -1 };
    return limit && SYSTEM_CALL(SYS_prlimit64, 0, NO_RESOURCE, limit, NULL) == -EINVAL;
}

/* The nursery's addresses would count against a new limit, and locking would fill them. */
void memory_call_make_room(const struct loader_call *call)
{
    bool has_pid = call->kind == CALL_SET_PROCESS_LIMIT;
    const uintptr_t *arguments = call->arguments + has_pid;
    const struct rlimit *limit = (const struct rlimit *)arguments[1];
    if (call->kind == CALL_LOCK_MEMORY && arguments[0] & MCL_CURRENT)
        nursery_fit_into(0, 0);
    else if (call->kind != CALL_LOCK_MEMORY && (int)arguments[0] == RLIMIT_AS &&
             nursery_is_open() && is_readable(limit))
        nursery_fit_into(has_pid ? (uint32_t)call->arguments[0] : 0, limit->rlim_cur);
}
