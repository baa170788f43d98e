/* One piece of work for a new agent thread, from its start to the end of the attach hook. */
#ifndef PERCH_ATTACH_AGENT_REQUEST_H
#define PERCH_ATTACH_AGENT_REQUEST_H

#include "attach/attachment.h"
#include "attach/tool_file.h"

struct agent_request {
    enum request_kind kind;
    uint64_t identity;            /* 0 if any number of these may run at once */
    struct request wire;          /* what the agent is sent */
    const struct tool_file *copy; /* a file to hand over */
    struct attach_extras extras;
    bool dry_run;
    char *payload;
    size_t payload_size;
    bool out_of_memory;
    uint64_t result; /* out: the function's */
};

/* Adds bytes to what the agent is sent, and returns their offset for the request. */
uint64_t agent_request_add(struct agent_request *request, const void *bytes, size_t size);

static inline uint64_t agent_request_add_text(struct agent_request *request, const char *text)
{
    return agent_request_add(request, text, strlen(text) + 1);
}

/* Returns with the tool attached, or with nothing left. Frees the payload. */
MUST_CHECK perch_error *agent_request_run(struct agent_request *request,
                                          perch_attachment *attachment);

#endif
