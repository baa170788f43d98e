/* The version and status functions of librocprofiler-sdk-rocattach. */
#include <rocprofiler-sdk-rocattach/rocattach.h>

#include <stddef.h>

#define STATUS(name, message) [name] = {#name, message}

static const struct {
    const char *name, *message;
} statuses[ROCATTACH_STATUS_LAST] = {
    STATUS(ROCATTACH_STATUS_SUCCESS, "Success"),
    STATUS(ROCATTACH_STATUS_ERROR, "General error"),
    STATUS(ROCATTACH_STATUS_ERROR_INVALID_ARGUMENT, "Invalid function argument"),
    STATUS(ROCATTACH_STATUS_ERROR_NOT_SUPPORTED, "Attachment not supported on this platform"),
    STATUS(ROCATTACH_STATUS_ERROR_PTRACE_ERROR, "General ptrace error"),
    STATUS(ROCATTACH_STATUS_ERROR_PTRACE_OPERATION_NOT_PERMITTED,
           "ptrace returned EPERM, operation not permitted"),
    STATUS(ROCATTACH_STATUS_ERROR_PTRACE_PROCESS_NOT_FOUND,
           "ptrace returned ESRCH, no such process"),
};

const char *rocattach_get_status_name(rocattach_status_t status)
{
    return (unsigned)status < ROCATTACH_STATUS_LAST ? statuses[status].name : NULL;
}

const char *rocattach_get_status_string(rocattach_status_t status)
{
    return (unsigned)status < ROCATTACH_STATUS_LAST ? statuses[status].message : NULL;
}

rocattach_status_t rocattach_get_version(uint32_t *major, uint32_t *minor, uint32_t *patch)
{
    if (major)
        *major = ROCATTACH_VERSION_MAJOR;
    if (minor)
        *minor = ROCATTACH_VERSION_MINOR;
    if (patch)
        *patch = ROCATTACH_VERSION_PATCH;
    return ROCATTACH_STATUS_SUCCESS;
}

rocattach_status_t rocattach_get_version_triplet(rocattach_version_triplet_t *info)
{
    return rocattach_get_version(&info->major, &info->minor, &info->patch);
}
