/*
 * ROCm's attach protocol: two functions of librocprofiler-register in the target, called on ROCm's
 * own helper thread, or on an agent's thread where there is none.
 */
#ifndef PERCH_ATTACH_ROCM_ROCM_H
#define PERCH_ATTACH_ROCM_ROCM_H

#include "attach/protocol.h"

struct rocm_host {
    const struct module *library; /* valid until the target's modules are read again */
    uint64_t attach, detach, errno_function;
    pid_t thread; /* the helper, or 0 */
};

MUST_CHECK perch_error *rocm_find_host(const struct target *target, struct rocm_host *host);

/* ---- helper.c ---- */

MUST_CHECK perch_error *rocm_attach_on_helper(perch_attachment *attachment,
                                              const struct rocm_host *host, const char *tools,
                                              const char *environment, size_t size, bool dry_run);
MUST_CHECK perch_error *rocm_detach(perch_attachment *attachment);

uint64_t rocm_find_record(const struct process *process, const struct maps *maps);
MUST_CHECK perch_error *rocm_adopt(perch_attachment *attachment, uint64_t record);
void rocm_release(struct protocol_hold *hold);

/* ---- tool_list.c ---- */

/* Fails unless every absolute entry of a colon list is a regular file for the target. */
MUST_CHECK perch_error *rocm_check_tools(pid_t pid, const char *tools);

/* The list, with an absolute path for each relative name that is a file here. NULL if no memory. */
char *rocm_anchor_tools(const char *tools);

/* ---- load_check.c ---- */

/* Fails if the target is sure to be unable to load a tool of the colon list. */
MUST_CHECK perch_error *rocm_check_loadable(const struct target *target,
                                            const struct rocm_host *host, const char *tools);

/* ---- messages.c ---- */

/* If this is forwarded, the target loads the tools that it names, and not those of the call. */
#define ROCM_TOOL_OVERRIDE "ROCP_TOOL_LIBRARIES"

/* The ROCP* variables of our environment, then `extra`, in the register library's format. */
char *rocm_environment(const char *const *extra, bool with_override, size_t *size);

/* A result of the register library, in words. `step` is "attach" or "detach". */
NEVER_NULL perch_error *rocm_explain(pid_t pid, const char *step, int code);

/* Adds to the error of a crash inside the register library what it means. Others pass through. */
MUST_CHECK perch_error *rocm_explain_crash(pid_t pid, perch_error *error);

#define ROCM_HOW_TO_ENABLE "start it with ROCP_TOOL_ATTACH=1"
NEVER_NULL perch_error *rocm_cannot_host(pid_t pid, const char *reason, const char *fix);

#endif
