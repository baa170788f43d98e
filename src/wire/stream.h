/*
 * The memory that the bundled tools share with the attacher. It is private to one release.
 * The target writes it without ever waiting, and the attacher trusts none of it.
 */
#ifndef PERCH_WIRE_STREAM_H
#define PERCH_WIRE_STREAM_H

#include "machine.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* Starts every stream. */
struct stream_head {
    /* The attacher's switch. A tool records only while it is on, whenever its hooks come and go. */
    _Alignas(64) _Atomic uint32_t open;
    /* Modules that the program may have used before they were hooked. */
    _Atomic uint32_t hooked_late;
    /* Set if some module's import from an allocator has had to be left to the loader. */
    _Atomic uint32_t left_unbound;
    /* Set if a traced import was bound by the loader, at a call that no hook saw. */
    _Atomic uint32_t called_unhooked;
    /* Set if the program has got a pointer to free, which leads past the hooks. */
    _Atomic uint32_t free_looked_up;
    /* Set if an import leads to another definition than the one that its hook serves. */
    _Atomic uint32_t has_second_definition;
    /* Set if the tool keeps out of the way of exceptions, which might not get past it. */
    _Atomic uint32_t avoids_exceptions;
    /* Set if a call has gone untimed, as its module reaches the loader past the hooks. */
    _Atomic uint32_t avoids_loader;
    uint64_t patch_hook; /* from the tool: where the slot of a patched function is to lead */
};

static inline uint64_t spread_bits(uint64_t value, unsigned bits)
{
    return value * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

#endif
