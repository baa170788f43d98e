/* Putting records and raw stacks into the ring. All of it is safe in a signal handler. */
#ifndef PERCH_TARGET_COMMON_SAMPLING_H
#define PERCH_TARGET_COMMON_SAMPLING_H

#include "target/common/tool.h"
#include "wire/ring.h"

#pragma GCC visibility push(hidden)

void sampling_open(struct ring *ring, unsigned char *bytes, size_t size);

/* A record with room for `size` bytes, or NULL if the ring is full. */
struct record *sampling_reserve(enum record_kind kind, size_t size);
void sampling_commit(struct record *record, size_t size);

/* Records the registers and the stack above them. False if the ring is full. */
bool sampling_add(const uint64_t registers[MACHINE_REGISTERS], uint64_t address, uint64_t amount);

#pragma GCC visibility pop

#endif
