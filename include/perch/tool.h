/* The interface of a tool: a shared library that perch loads into a running process. */
#ifndef PERCH_TOOL_H
#define PERCH_TOOL_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum perch_log_level { PERCH_LOG_ERROR, PERCH_LOG_WARNING, PERCH_LOG_INFO, PERCH_LOG_DEBUG };

/*
 * What perch offers a tool. Later releases add members at the end: compare `size` before using
 * one that is newer than the oldest perch you support.
 *
 * Any thread may call these functions, also from a signal handler. The struct stays valid for the
 * life of the process; while the tool is detached, `option` finds nothing and `log` does nothing.
 */
struct perch_tool_host {
    size_t size;
    /* The value given for `key`, or NULL. The string is valid until perch_tool_detach returns. */
    const char *(*option)(const struct perch_tool_host *host, const char *key);
    /* Sends one line to the attacher, without waiting. Text past 499 bytes is cut. */
    void (*log)(const struct perch_tool_host *host, enum perch_log_level level, const char *text);
};

/*
 * The hooks run on a thread named perch-agent, while the program keeps running. They return 0 for
 * success. On failure, the last line logged as PERCH_LOG_ERROR becomes the attacher's error.
 *
 * The library is never unloaded, so its variables keep their values from one attach to the next.
 */

/* Required. If it fails, it must undo its own work: perch_tool_detach is not called. */
__attribute__((visibility("default"))) int perch_tool_attach(const struct perch_tool_host *host);

/* Optional. Ends the tool's threads, removes its hooks and writes its output before returning. */
__attribute__((visibility("default"))) int perch_tool_detach(void);

#ifdef __cplusplus
}
#endif

#endif
