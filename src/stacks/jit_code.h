/* The locations of one process's generated code. */
#ifndef PERCH_STACKS_JIT_CODE_H
#define PERCH_STACKS_JIT_CODE_H

#include "stacks/file_finder.h"
#include "stacks/perf_map.h"

struct jit_code {
    char path[96]; /* of the map; empty until it is first needed */
    uid_t owner;
    struct perf_map map;
    struct table nameless; /* from an address to its location */
};

void jit_code_poll(struct jit_code *code, const struct file_finder *finder, uint64_t now_ns);
const struct location *jit_code_locate(struct jit_code *code, const struct file_finder *finder,
                                       uint64_t address, uint64_t time_ns);
void jit_code_free(struct jit_code *code);

#endif
