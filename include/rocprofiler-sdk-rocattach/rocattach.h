/*
 * perch's replacement for AMD's rocattach. Any thread may call these functions.
 *
 * The tool is named by ROCPROF_ATTACH_TOOL_LIBRARY, which is read on every attach. The cause of a
 * failure is logged to stderr, as far as ROCATTACH_LOG_LEVEL allows.
 */
#ifndef PERCH_ROCATTACH_ROCATTACH_H
#define PERCH_ROCATTACH_ROCATTACH_H

#include <rocprofiler-sdk-rocattach/defines.h>
#include <rocprofiler-sdk-rocattach/types.h>
#include <rocprofiler-sdk-rocattach/version.h>

ROCATTACH_EXTERN_C_INIT

/* Returns once the tool is attached. A failure leaves nothing behind. */
ROCATTACH_API rocattach_status_t rocattach_attach(int pid);

/* Returns once the tool has detached. Pid 0 stands for every process that this caller attached. */
ROCATTACH_API rocattach_status_t rocattach_detach(int pid);

/* Attaches to a process and its present descendants. Succeeds if any of them attached. */
ROCATTACH_API rocattach_status_t rocattach_attach_tree(int pid);

/* Detaches what rocattach_attach_tree(pid) attached. */
ROCATTACH_API rocattach_status_t rocattach_detach_tree(int pid);

/* Each pointer may be NULL. */
ROCATTACH_API rocattach_status_t rocattach_get_version(uint32_t *major, uint32_t *minor,
                                                       uint32_t *patch);
ROCATTACH_API rocattach_status_t rocattach_get_version_triplet(rocattach_version_triplet_t *info)
    ROCATTACH_NONNULL(1);

/* Both return NULL for a value that is no status. */
ROCATTACH_API const char *rocattach_get_status_name(rocattach_status_t status);
ROCATTACH_API const char *rocattach_get_status_string(rocattach_status_t status);

ROCATTACH_EXTERN_C_FINI

#endif
