#ifndef PERCH_BASE_PARALLEL_H
#define PERCH_BASE_PARALLEL_H

#include <stddef.h>

/* Calls `work` once for each index, on the caller's thread and a bounded number of others. */
void run_in_parallel(size_t count, void (*work)(void *context, size_t index), void *context);

#endif
