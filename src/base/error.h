/* Making errors. A message names the cause, and after a semicolon the fix, where there is one. */
#ifndef PERCH_BASE_ERROR_H
#define PERCH_BASE_ERROR_H

#include "base/util.h"

#include <perch/perch.h>

#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

NEVER_NULL PRINTF_LIKE(2) perch_error *error_new(enum perch_code code, const char *format, ...);

/* PERCH_ERROR_SYSTEM, with the text for `number` appended. */
NEVER_NULL PRINTF_LIKE(2) perch_error *error_system(int number, const char *format, ...);

/* The same for PERCH_ERROR_PTRACE. */
NEVER_NULL perch_error *error_ptrace(int number, const char *action, pid_t tid);

NEVER_NULL perch_error *error_no_memory(void);

/* Marks an error, or NULL, as one that left the target untouched. */
MUST_CHECK perch_error *error_as_refusal(perch_error *error);

/* Keeps the earlier of two results that is an error, and frees the other. */
MUST_CHECK perch_error *error_first(perch_error *earlier, perch_error *later);

/* Whether a result was a success. Frees it. */
bool error_discard(perch_error *error);

/* Copies a caller's options struct, which may be older or newer than ours, or NULL. */
MUST_CHECK perch_error *options_copy(void *ours, size_t our_size, const void *theirs);

#endif
