#ifndef PERCH_ATTACH_GUARD_H
#define PERCH_ATTACH_GUARD_H

#include "attach/channel.h"

/*
 * channel_submit for a function that was never meant for perch. Traces the agent's thread until
 * the function has returned, so that a crash in it becomes PERCH_ERROR_FAULT and spares the target.
 */
MUST_CHECK perch_error *guard_submit(struct channel *channel, struct wait *wait);

#endif
