/*
 * ROCm's attach protocol: two functions of librocprofiler-register in the target, called on ROCm's
 * own helper thread, or on an agent's thread where there is none.
 */
#ifndef PERCH_ATTACH_ROCM_H
#define PERCH_ATTACH_ROCM_H

#include "attach/order.h"

bool rocm_is_present(const struct target *target);

/* `tools` is passed on byte for byte. */
MUST_CHECK perch_error *rocm_attach(perch_attachment *attachment, const char *tools,
                                    struct order *order);

/* These serve a tool on the helper thread, which leaves a record in the target for a later perch.
 */
MUST_CHECK perch_error *rocm_detach(perch_attachment *attachment);
uint64_t rocm_find_record(const struct process *process, const struct maps *maps);
MUST_CHECK perch_error *rocm_adopt(perch_attachment *attachment, uint64_t record);
void rocm_free(struct rocm_hold *hold);

/* ---- rocm_protocol.c ---- */

/* Fails unless every absolute entry of a colon list is a regular file for the target. */
MUST_CHECK perch_error *rocm_check_tools(pid_t pid, const char *tools);

/* The ROCP* variables of our environment, then `extra`, in the register library's format. */
char *rocm_environment(const char *const *extra, size_t *size);

/* A result of the register library, in words. `step` is "attach" or "detach". */
NEVER_NULL perch_error *rocm_explain(pid_t pid, const char *step, int code);

NEVER_NULL perch_error *rocm_cannot_host(pid_t pid, const char *reason);

#endif
