/* One piece of work for a new agent thread, from its start to the end of the attach hook. */
#ifndef PERCH_ATTACH_AGENT_REQUEST_H
#define PERCH_ATTACH_AGENT_REQUEST_H

#include "attach/attachment.h"
#include "attach/tool_file.h"

struct order {
    enum request_kind kind;
    uint64_t identity; /* 0 if any number of these may run at once */
    struct request request;
    const struct tool_file *copy; /* a file to hand over */
    struct attach_extras extras;
    bool dry_run;
    char *payload;
    size_t payload_size;
    bool out_of_memory;
    uint64_t result; /* out: the function's */
};

/* Adds bytes to what the agent is sent, and returns their offset for the request. */
uint64_t order_add(struct order *order, const void *bytes, size_t size);

static inline uint64_t order_add_text(struct order *order, const char *text)
{
    return order_add(order, text, strlen(text) + 1);
}

/* Returns with the tool attached, or with nothing left. Frees the payload. */
MUST_CHECK perch_error *order_run(struct order *order, perch_attachment *attachment);

#endif
