#ifndef PERCH_BASE_LOG_H
#define PERCH_BASE_LOG_H

#include "base/util.h"

#include <perch/perch.h>

/* Sends a line to the callback of perch_set_log. It may block, so never call it mid-pause. */
PRINTF_LIKE(2) void log_line(enum perch_log_level level, const char *format, ...);

#endif
