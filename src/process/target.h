/* Everything that is learnt about a process before any of its threads is stopped. */
#ifndef PERCH_PROCESS_TARGET_H
#define PERCH_PROCESS_TARGET_H

#include "base/wait.h"
#include "process/modules.h"
#include "process/space_copy.h"

enum libc_kind { LIBC_NONE, LIBC_GLIBC, LIBC_MUSL };

struct target {
    struct process process;
    struct maps maps;
    struct modules modules;
    enum libc_kind libc_kind;
    const struct module *libc;
    const struct module *threads; /* libpthread before glibc 2.34, or else libc; may be NULL */
    struct space_copy libc_symbols;
};

/* The struct must not move afterwards. Close it also after an error. */
MUST_CHECK perch_error *target_open(struct target *target, pid_t pid,
                                    const struct timeouts *timeouts);
void target_close(struct target *target);

/* Reads the maps and the modules again, waiting for a program that is still starting. */
MUST_CHECK perch_error *target_refresh(struct target *target, const struct timeouts *timeouts);

/* Drops the maps and the modules, and keeps the process. */
void target_forget(struct target *target);

/* The address of a symbol of the C library or its thread library, or 0. */
uint64_t target_libc_symbol(const struct target *target, const char *name);

/* Fails unless the process has a C library that can start a thread and load a library. */
MUST_CHECK perch_error *target_check_runtime(const struct target *target);

/* Until glibc's constructors have run, loading a library that needs it would run them, without the
 * environment. */
MUST_CHECK perch_error *target_await_libc(const struct target *target,
                                          const struct timeouts *timeouts);

#endif
