/*
 * A way of attaching tools other than perch's own. ROCm's is the only one, and this table is all
 * that the rest of libperch knows of it.
 */
#ifndef PERCH_ATTACH_PROTOCOL_H
#define PERCH_ATTACH_PROTOCOL_H

#include "attach/agent_request.h"

struct protocol {
    /* Whether a tool that is not one of perch's is for this protocol. `file` is NULL if missing. */
    bool (*claims)(const struct target *target, const struct tool_file *file);

    /*
     * Either has an agent run `request`, or else borrows a thread of the target's and sets the
     * attachment's `hold`.
     */
    perch_error *(*attach)(perch_attachment *attachment, const char *tools,
                           struct agent_request *request);

    /* The error for a result of the target's entry point. `step` is "attach" or "detach". */
    perch_error *(*explain)(pid_t pid, const char *step, int result);

    /* An attachment with a hold leaves a record in the target, by which a later perch adopts it. */
    uint64_t (*find_record)(const struct process *process, const struct maps *maps);
    perch_error *(*adopt)(perch_attachment *attachment, uint64_t record);

    /* Only for an attachment with a hold. */
    perch_error *(*detach)(perch_attachment *attachment);
    void (*release)(struct protocol_hold *hold);
};

extern const struct protocol rocm_protocol;

#endif
