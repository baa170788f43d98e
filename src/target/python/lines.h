/* From a place in the bytecode to a line of the source. */
#ifndef PERCH_TARGET_PYTHON_LINES_H
#define PERCH_TARGET_PYTHON_LINES_H

#include "target/python/memory.h"

#pragma GCC visibility push(hidden)

/* A long table takes microseconds to search, so answers are kept. It starts as zeros. */
struct python_line_cache {
    struct {
        uint64_t fingerprint;
        int32_t line;
    } entries[256];
    size_t allowance; /* how many more bytes of tables may be searched; the caller sets it */
};

/* `table` is the code's bytes object, and `offset` counts bytes. 0 if the line cannot be found. */
int32_t python_line(struct python_memory *memory, struct python_line_cache *cache, uint64_t table,
                    int32_t first_line, uint64_t offset);

#pragma GCC visibility pop

#endif
