/* The inside of an attachment, and the ways of attaching that the public API does not offer. */
#ifndef PERCH_ATTACH_ATTACHMENT_H
#define PERCH_ATTACH_ATTACHMENT_H

#include "attach/channel.h"
#include "attach/inject.h"

struct protocol_hold;

struct perch_attachment {
    pthread_mutex_t lock;
    struct perch_attach_options options; /* without tool_options, which are the caller's */
    struct timeouts timeouts;
    struct target target;
    struct perch_attachment_info info;
    char tool[NAME_SIZE];
    uint64_t pause_ns;
    bool ours; /* this handle attached the tool */
    bool detached;
    struct channel channel;     /* for a tool on an agent's thread */
    struct protocol_hold *hold; /* for one on ROCm's own thread */
    void *stream;               /* a bundled tool's shared memory */
};

struct attach_extras {
    size_t stream_size;
    const struct needed_call *calls;
    size_t call_count;
    struct borrow *held; /* the main thread of a command that has not begun */
    /*
     * The caller is one of ROCm's own commands. Whatever is not a perch tool is left to ROCm, and
     * its name and the environment are passed on as they are.
     */
    bool assume_rocm;
};

MUST_CHECK perch_error *attach_tool(pid_t pid, const char *tool,
                                    const struct perch_attach_options *options,
                                    const struct attach_extras *extras, perch_attachment **result);

/* A handle that is attached to nothing yet, and whose process is not open. */
MUST_CHECK perch_error *attachment_new(const struct perch_attach_options *options,
                                       perch_attachment **result);

/* The same, on a target that could run an agent. Its errors are refusals. */
MUST_CHECK perch_error *attachment_open(pid_t pid, const struct perch_attach_options *options,
                                        perch_attachment **result);

/* Fills in the info for a tool that this process is attaching. */
void attachment_describe(perch_attachment *attachment, const char *tool, bool rocm);

/* The error for an outcome that the agent has reported, or NULL. */
MUST_CHECK perch_error *attachment_outcome(const perch_attachment *attachment,
                                           const struct control_head *head);

#endif
