/* Which imports the user's patterns select, and which of those must not be wrapped. */
#ifndef PERCH_TARGET_TRACE_SELECTION_H
#define PERCH_TARGET_TRACE_SELECTION_H

#include "target/hooks/imports.h"

#pragma GCC visibility push(hidden)

/* One pattern a line. */
void selection_read(const char *text);

/* Pairs of an address and an ENTRY_ value. False without memory. */
bool selection_read_entries(const char *text);
void selection_close(void);

bool selection_may_have(const char *name);

/* Also tells the attacher which patterns have matched. */
bool selection_has(const struct import *import);

bool is_unsafe_to_wrap(const char *name);

#pragma GCC visibility pop

#endif
