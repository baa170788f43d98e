/*
 * The attacher's end of a control block. Whoever started the agent maps it; any other perch reads
 * and writes it through the target's memory. The target may scribble on it at any time.
 */
#ifndef PERCH_ATTACH_CHANNEL_H
#define PERCH_ATTACH_CHANNEL_H

#include "base/wait.h"
#include "process/maps.h"
#include "process/process.h"
#include "wire/control.h"

struct channel {
    const struct process *process;
    uint64_t address; /* in the target */
    pid_t agent_tid;
    struct control *control; /* our mapping, or NULL */
    size_t size;
    bool kept;
    uint64_t messages_read;
    perch_log_fn *on_message;
    void *context;
};

/* Maps the memory of a ticket, and becomes its owner unless it is for the background. */
MUST_CHECK perch_error *channel_map(struct channel *channel, const struct ticket *ticket,
                                    size_t size, bool background);
void channel_close(struct channel *channel);

/* Whether the mapping is a control block that an attacher has filled in. Copies its head. */
bool channel_peek(const struct process *process, const struct mapping *mapping,
                  struct control_head *head);

/* Hands the request to the agent. Fails if it has given up waiting. */
MUST_CHECK perch_error *channel_submit(struct channel *channel);

/* Fails if the target, or its mapping of the block, has gone. */
bool channel_read_head(const struct channel *channel, struct control_head *head);
void channel_read_text(const struct channel *channel, size_t offset, char *text, size_t size);

void channel_deliver_messages(struct channel *channel);

/* Fails if the target has gone, or the agent's thread has died with its work unfinished. */
MUST_CHECK perch_error *channel_check(struct channel *channel);

/* Waits for this phase or a later one, delivering messages. */
MUST_CHECK perch_error *channel_await(struct channel *channel, enum phase phase, struct wait *wait,
                                      struct control_head *head);

/* Sets the owner word and wakes the agent. */
MUST_CHECK perch_error *channel_command(struct channel *channel, uint32_t owner,
                                        const struct timeouts *timeouts);

/* Waits until the agent's thread is gone. */
MUST_CHECK perch_error *channel_await_exit(struct channel *channel,
                                           const struct timeouts *timeouts);

#endif
