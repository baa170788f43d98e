/*
 * An interpreter's memory, as the walker sees it from inside the process or from outside. Any
 * pointer in it may be wrong, so nothing is read but through a view.
 */
#ifndef PERCH_TARGET_PYTHON_MEMORY_H
#define PERCH_TARGET_PYTHON_MEMORY_H

#include "wire/python_layout.h"

#include <stdbool.h>
#include <stddef.h>

enum { PYTHON_LARGEST_VIEW = 512 };

struct python_memory {
    /* The bytes at `address`, valid until the next call, or NULL if they cannot all be read. */
    const unsigned char *(*view)(struct python_memory *memory, uint64_t address, size_t size);
    const struct python_interpreter *interpreter;
};

/* Volatile, so that a value which has been checked is not loaded again. */
static inline uint64_t python_word_in(const unsigned char *bytes)
{
    typedef uint64_t unaligned __attribute__((aligned(1), may_alias));
    return *(const volatile unaligned *)bytes;
}

static inline int32_t python_int_in(const unsigned char *bytes)
{
    typedef int32_t unaligned __attribute__((aligned(1), may_alias));
    return *(const volatile unaligned *)bytes;
}

/* These give 0 for what cannot be read, and for any member of a null pointer. */
static inline uint64_t python_word(struct python_memory *memory, uint64_t base, int64_t offset)
{
    const unsigned char *bytes = base ? memory->view(memory, base + (uint64_t)offset, 8) : NULL;
    return bytes ? python_word_in(bytes) : 0;
}

static inline int32_t python_int(struct python_memory *memory, uint64_t base, int64_t offset)
{
    const unsigned char *bytes = base ? memory->view(memory, base + (uint64_t)offset, 4) : NULL;
    return bytes ? python_int_in(bytes) : 0;
}

/* Every object's header ends with its type. That of a str or a bytes is followed by the length. */
static inline uint64_t python_type_of(struct python_memory *memory, uint64_t object)
{
    return python_word(memory, object, memory->interpreter->layout.object_size - 8);
}

static inline uint64_t python_length_of(struct python_memory *memory, uint64_t object)
{
    return python_word(memory, object, memory->interpreter->layout.object_size);
}

static inline uint64_t python_type_flags(struct python_memory *memory, uint64_t type)
{
    enum { FLAGS_AFTER_HEADER = 152 };
    return python_word(memory, type, memory->interpreter->layout.object_size + FLAGS_AFTER_HEADER);
}

static inline uint64_t python_mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

#endif
