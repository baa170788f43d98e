#ifndef PERCH_SESSION_GADGETS_H
#define PERCH_SESSION_GADGETS_H

#include "process/target.h"
#include "session/arch/arch.h"

/* Searches code that is never unloaded. What is not found stays 0. */
struct gadgets gadgets_find(const struct target *target);

#endif
