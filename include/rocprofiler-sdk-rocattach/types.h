#ifndef PERCH_ROCATTACH_TYPES_H
#define PERCH_ROCATTACH_TYPES_H

#include <rocprofiler-sdk-rocattach/defines.h>

#include <stdint.h>

typedef enum rocattach_status_t {
    ROCATTACH_STATUS_SUCCESS = 0,
    ROCATTACH_STATUS_ERROR = 1,
    ROCATTACH_STATUS_ERROR_INVALID_ARGUMENT = 2,
    ROCATTACH_STATUS_ERROR_NOT_SUPPORTED = 3,
    ROCATTACH_STATUS_ERROR_PTRACE_ERROR = 4,
    ROCATTACH_STATUS_ERROR_PTRACE_OPERATION_NOT_PERMITTED = 5,
    ROCATTACH_STATUS_ERROR_PTRACE_PROCESS_NOT_FOUND = 6,
    ROCATTACH_STATUS_LAST = 7
} rocattach_status_t;

typedef struct rocattach_version_triplet_t {
    uint32_t major;
    uint32_t minor;
    uint32_t patch;
} rocattach_version_triplet_t;

#endif
