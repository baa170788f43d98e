/*
 * libperch: attach a tool to a running Linux process, and let go again.
 *
 * A function that can fail returns NULL on success, or an error that the caller frees. Any thread
 * may use any handle. The library installs no signal handler and reaps no child of its caller.
 *
 * An options struct starts with its size: set it to sizeof the struct, and leave the members that
 * you do not need at zero. A NULL pointer gives every default.
 */
#ifndef PERCH_PERCH_H
#define PERCH_PERCH_H

#include <perch/tool.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PERCH_API __attribute__((visibility("default")))
#define PERCH_FALLIBLE __attribute__((visibility("default"), warn_unused_result))

/* The most arguments that a call or system call in the target takes. */
#define PERCH_MAX_ARGUMENTS 6

/* The release of the library, such as "1.0.0". */
PERCH_API const char *perch_version(void);

/* Whether this kernel and processor can run a session. Says nothing about permission. */
PERCH_API bool perch_is_supported(void);

/* ---- Errors ---- */

typedef struct perch_error perch_error;

/* Later releases may add codes. */
enum perch_code {
    PERCH_OK = 0,
    PERCH_ERROR_ARGUMENT = 1,       /* the caller passed something invalid */
    PERCH_ERROR_STATE = 2,          /* the handle is in the wrong state for this call */
    PERCH_ERROR_SYSTEM = 3,         /* a system call failed, here or in the target; see errno */
    PERCH_ERROR_NO_PROCESS = 4,     /* there is no such process, or it is a zombie */
    PERCH_ERROR_PERMISSION = 5,     /* the kernel does not let us debug the target */
    PERCH_ERROR_BUSY = 6,           /* it has a tracer, or this tool is attached already */
    PERCH_ERROR_UNSUPPORTED = 7,    /* it is static, of another architecture, or the like */
    PERCH_ERROR_STOPPED = 8,        /* it is stopped or frozen */
    PERCH_ERROR_SECCOMP = 9,        /* its seccomp filter forbids an attach, or cannot be read */
    PERCH_ERROR_NO_SAFE_POINT = 10, /* no thread came to a place where it can be borrowed */
    PERCH_ERROR_NOT_FOUND = 11,     /* no such library, symbol or attached tool */
    PERCH_ERROR_ADDRESS = 12,       /* the target has no memory there */
    PERCH_ERROR_FAULT = 13,         /* the called function crashed; the target was spared */
    PERCH_ERROR_TOOL_LOAD = 14,     /* the tool is unusable, or the target could not load it */
    PERCH_ERROR_TOOL_HOOK = 15,     /* the tool's hook reported a failure */
    PERCH_ERROR_TIMEOUT = 16,       /* a deadline passed */
    PERCH_ERROR_CANCELLED = 17,     /* the on_wait callback gave up */
    PERCH_ERROR_EXITED = 18,        /* the target exited */
    PERCH_ERROR_EXECED = 19,        /* the target replaced itself with another program */
    PERCH_ERROR_PTRACE = 20,        /* a ptrace request failed for another cause; see errno */
};

/* PERCH_OK for NULL. */
PERCH_API enum perch_code perch_error_code(const perch_error *error);
/* The cause and the fix, in one line that is safe to print. Valid until the error is freed. */
PERCH_API const char *perch_error_message(const perch_error *error);
/* The errno behind the error, or 0. */
PERCH_API int perch_error_errno(const perch_error *error);
/* Whether an attach, check or call failed before anything ran in the target. */
PERCH_API bool perch_error_is_refusal(const perch_error *error);
/* Accepts NULL. */
PERCH_API void perch_error_free(perch_error *error);

/* ---- Callbacks. They may run on any thread, and must not call into libperch. ---- */

typedef void perch_log_fn(void *context, enum perch_log_level level, const char *text);

/* Called about ten times a second during a long wait. Returning false ends the wait safely. */
typedef bool perch_wait_fn(void *context, const char *waiting_for, uint64_t waited_ms);

/* Receives the library's own diagnostics up to `level`. By default they go nowhere. */
PERCH_API void perch_set_log(enum perch_log_level level, perch_log_fn *callback, void *context);

/* ---- Flags of the options structs ---- */

enum perch_flag {
    /* Go on when the target's seccomp filter cannot be read. So does PERCH_ALLOW_SECCOMP=1. */
    PERCH_ALLOW_SECCOMP = 1 << 0,
    /* Session: stop a thread wherever it is, without waiting for a point that is safe for calls. */
    PERCH_STOP_ANYWHERE = 1 << 1,
    /* Attach: the tool stays when the handle is freed or the attacher dies. */
    PERCH_BACKGROUND = 1 << 2,
    /* Attach: load the library and call no hook. */
    PERCH_LOAD_ONLY = 1 << 3,
    /* Attach: the target loads the tool's own file, and not a sealed copy of it. */
    PERCH_LOAD_IN_PLACE = 1 << 4,
};

/*
 * ---- Sessions: memory, system calls and function calls in another process ----
 *
 * A session is running or stopped. While it is stopped, one thread of the target is held under
 * ptrace; the others run on. While it is running, the target is not traced at all. If the caller
 * dies at any point, the held thread restores itself.
 */

typedef struct perch_session perch_session;

struct perch_session_options {
    size_t size;
    uint32_t flags;                 /* PERCH_ALLOW_SECCOMP, PERCH_STOP_ANYWHERE */
    pid_t thread;                   /* the thread to stop; by default the least disturbed one */
    uint32_t safe_point_timeout_ms; /* for finding a thread to stop; 2 s by default */
    uint32_t timeout_ms;            /* for each step; by default 10 s, and 30 minutes for a call */
    perch_wait_fn *on_wait;
    void *context;
};

PERCH_FALLIBLE perch_error *
perch_session_open(pid_t pid, const struct perch_session_options *options, perch_session **session);

/* Continues a stopped session and frees it, also on error. Accepts NULL. */
PERCH_FALLIBLE perch_error *perch_session_close(perch_session *session);

/* Stops one thread. Signals for that thread stay pending, in order, until it continues. */
PERCH_FALLIBLE perch_error *perch_session_stop(perch_session *session);

/* Puts the thread back as it was, and releases it. */
PERCH_FALLIBLE perch_error *perch_session_continue(perch_session *session);

/* The stopped thread, or 0 while the session is running. */
PERCH_API pid_t perch_session_thread(perch_session *session);

/*
 * These four work in either state. Lengths and addresses need no alignment. A write reaches
 * read-only pages too, and changes nothing if part of the range is unmapped. A swap exchanges the
 * buffer with the target's bytes; it is not atomic against the target's running threads.
 */
PERCH_FALLIBLE perch_error *perch_session_read(perch_session *session, uint64_t address,
                                               void *buffer, size_t length);
PERCH_FALLIBLE perch_error *perch_session_write(perch_session *session, uint64_t address,
                                                const void *buffer, size_t length);
PERCH_FALLIBLE perch_error *perch_session_swap(perch_session *session, uint64_t address,
                                               void *buffer, size_t length);

/*
 * Finds "symbol" in load order, or "library:symbol". The library is a path, a file name or the
 * start of one, such as "libc". "symbol@VERSION" picks a version. An IFUNC, such as strlen, needs
 * a stopped session, because its resolver runs in the target.
 */
PERCH_FALLIBLE perch_error *perch_session_resolve(perch_session *session, const char *name,
                                                  uint64_t *address);

/*
 * The rest need a stopped session. After PERCH_ERROR_TIMEOUT or PERCH_ERROR_CANCELLED the session
 * is running again, and the thread returns to the program when its work ends.
 */

/* `result` is the kernel's: a negative errno is no error of this function. */
PERCH_FALLIBLE perch_error *perch_session_syscall(perch_session *session, long number,
                                                  const uint64_t *arguments, size_t count,
                                                  int64_t *result);

/* Maps private, zeroed memory. `protection` takes mmap's PROT_ flags. */
PERCH_FALLIBLE perch_error *perch_session_map(perch_session *session, size_t length, int protection,
                                              uint64_t *address);
PERCH_FALLIBLE perch_error *perch_session_unmap(perch_session *session, uint64_t address,
                                                size_t length);

/*
 * Calls a function on the stopped thread, on a stack of its own. `result` is the whole result
 * register: cast it to the function's type. The thread may hold locks of the program's own, so
 * prefer perch_call for a function that takes them.
 */
PERCH_FALLIBLE perch_error *perch_session_call(perch_session *session, uint64_t function,
                                               const uint64_t *arguments, size_t count,
                                               uint64_t *result);

/* ---- Attachments: one tool in one process ---- */

typedef struct perch_attachment perch_attachment;

struct perch_attach_options {
    size_t size;
    uint32_t flags;      /* PERCH_ALLOW_SECCOMP, _BACKGROUND, _LOAD_ONLY, _LOAD_IN_PLACE */
    uint32_t timeout_ms; /* for each wait; by default 10 s a step, and 30 minutes for a hook */
    const char *const *tool_options; /* "KEY=VALUE" strings, then NULL; at most 1 MiB */
    perch_log_fn *on_message;        /* receives what the tool logs */
    perch_wait_fn *on_wait;
    void *context; /* for both callbacks, until the attachment is freed */
};

/* Loads `tool`, a path, and returns once its attach hook has returned 0. */
PERCH_FALLIBLE perch_error *perch_attach(pid_t pid, const char *tool,
                                         const struct perch_attach_options *options,
                                         perch_attachment **attachment);

/* Says whether perch_attach would work, and loads nothing. `tool` may be NULL. */
PERCH_FALLIBLE perch_error *perch_check(pid_t pid, const char *tool,
                                        const struct perch_attach_options *options);

/* Returns once the tool's detach hook has ended. After a time-out it may be called again. */
PERCH_FALLIBLE perch_error *perch_detach(perch_attachment *attachment);

/*
 * Delivers the tool's new messages, without waiting. Fails if the target has exited or exec'd,
 * and with PERCH_ERROR_STATE if the tool has been detached.
 */
PERCH_FALLIBLE perch_error *perch_attachment_poll(perch_attachment *attachment);

/* How long the attach kept a thread of the target from its own work, at the longest. */
PERCH_API uint64_t perch_attachment_pause_ns(const perch_attachment *attachment);

/* A tool that this handle attached leaves too, unless it is in the background. Accepts NULL. */
PERCH_API void perch_attachment_free(perch_attachment *attachment);

enum perch_attachment_state {
    PERCH_STATE_ATTACHING = 0,
    PERCH_STATE_ATTACHED = 1,
    PERCH_STATE_DETACHING = 2,
};

/* As it was when the handle was made. Later releases add members at the end. */
struct perch_attachment_info {
    size_t size;
    const char *tool; /* as the attacher named it */
    enum perch_attachment_state state;
    pid_t attacher_pid; /* in the attacher's own pid namespace */
    uid_t attacher_uid;
    bool background; /* it stays until somebody detaches it */
    bool rocm;       /* it was attached through ROCm's protocol */
    int64_t since;   /* Unix time, in seconds */
};

/*
 * Lists the tools in a process, whoever attached them. The handles take their time-out and
 * callbacks from `options`. Free each, which leaves its tool attached, and the array with free.
 */
PERCH_FALLIBLE perch_error *perch_find_attachments(pid_t pid,
                                                   const struct perch_attach_options *options,
                                                   perch_attachment ***attachments, size_t *count);

/* Valid until the attachment is freed. */
PERCH_API const struct perch_attachment_info *
perch_attachment_get_info(const perch_attachment *attachment);

/* ---- One call on a fresh thread ---- */

/* An integer, or else, if `data` is set, up to 1 MiB that the function gets a pointer to. */
struct perch_argument {
    uint64_t value;
    const void *data; /* copied into the target for the length of the call, and not back */
    size_t size;
};

/*
 * `function` is named as for perch_session_resolve. A crash in it is PERCH_ERROR_FAULT. Of the
 * options, the time-out, on_wait and PERCH_ALLOW_SECCOMP count.
 */
PERCH_FALLIBLE perch_error *perch_call(pid_t pid, const char *function,
                                       const struct perch_argument *arguments, size_t count,
                                       const struct perch_attach_options *options,
                                       uint64_t *result);

#ifdef __cplusplus
}
#endif

#endif
