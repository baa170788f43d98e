/* librocprofv3-attach, the library of ROCm 7.1 and 7.2: one target at a time. */
#include "attach/rocm/rocm.h"
#include "rocattach/bridge.h"

/* Values of rocprofiler_status_t. */
enum { LEGACY_SUCCESS = 0, LEGACY_ERROR = 1, LEGACY_INVALID_ARGUMENT = 19 };

PERCH_API int attach(uint32_t pid);
PERCH_API int detach(void);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static perch_attachment *current;

static int conclude(perch_error *error, int failure)
{
    pthread_mutex_unlock(&lock);
    if (error)
        log_line(PERCH_LOG_ERROR, "%s", perch_error_message(error));
    return error_discard(error) ? LEGACY_SUCCESS : failure;
}

int attach(uint32_t pid)
{
    bridge_init();
    pthread_mutex_lock(&lock);
    if (current)
        return conclude(
            error_new(PERCH_ERROR_STATE, "a process is attached already; detach it first"),
            LEGACY_ERROR);
    perch_error *error = process_identify((pid_t)pid);
    if (error)
        return conclude(error, LEGACY_INVALID_ARGUMENT);
    error = bridge_attach((pid_t)pid, bridge_tool(), &current);
    enum perch_code code = perch_error_code(error);
    bool cannot_seize = code == PERCH_ERROR_PERMISSION || code == PERCH_ERROR_BUSY;
    return conclude(error, cannot_seize ? LEGACY_INVALID_ARGUMENT : LEGACY_ERROR);
}

int detach(void)
{
    bridge_init();
    pthread_mutex_lock(&lock);
    perch_error *error =
        current ? bridge_detach(current) : error_new(PERCH_ERROR_STATE, "no process is attached");
    current = NULL;
    return conclude(error, LEGACY_ERROR);
}
