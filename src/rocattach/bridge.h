/* What both drop-in libraries share: upstream's variables and logging, on top of libperch. */
#ifndef PERCH_ROCATTACH_BRIDGE_H
#define PERCH_ROCATTACH_BRIDGE_H

#include "base/error.h"
#include "base/log.h"

/* Reads ROCATTACH_LOG_LEVEL, the first time. */
void bridge_init(void);

/* The tool that the environment names. */
const char *bridge_tool(void);

MUST_CHECK perch_error *bridge_attach(pid_t pid, const char *tool, perch_attachment **attachment);

/* Detaches and frees. As upstream does, only logs a failure that the target itself reports. */
MUST_CHECK perch_error *bridge_detach(perch_attachment *attachment);

#endif
