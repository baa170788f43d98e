/* Small helpers that all of the attacher's side uses. */
#ifndef PERCH_BASE_UTIL_H
#define PERCH_BASE_UTIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define AUTO_FREE __attribute__((cleanup(free_variable)))
#define AUTO_CLOSE __attribute__((cleanup(close_variable)))

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

static inline void free_variable(void *variable)
{
    free(*(void **)variable);
}

static inline void close_variable(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

static inline uint64_t align_down(uint64_t value, uint64_t power_of_two)
{
    return value & ~(power_of_two - 1);
}

static inline uint64_t align_up(uint64_t value, uint64_t power_of_two)
{
    return align_down(value + power_of_two - 1, power_of_two);
}

static inline uint64_t page_size(void)
{
    return (uint64_t)getpagesize();
}

struct range {
    uint64_t start, end;
};

static inline bool range_has(struct range range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

static inline const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

#define HASH_SEED UINT64_C(0xcbf29ce484222325)

/* FNV-1a. */
static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

/*
 * Appends a zeroed item to an array that only this function has grown, and returns it, or NULL.
 * The capacity is the next power of two, so it needs no variable of its own.
 */
static inline void *array_append(void *array_variable, size_t *count, size_t item_size)
{
    void **array = array_variable;
    if (!*array || (*count & (*count - 1)) == 0) {
        void *grown = reallocarray(*array, *count ? *count * 2 : 1, item_size);
        if (!grown)
            return NULL;
        *array = grown;
    }
    return memset((char *)*array + (*count)++ * item_size, 0, item_size);
}

/* The size is that of an array of one, since the linter distrusts the size of a pointer. */
#define APPEND(array, count)                                                                       \
    ((__typeof__(array))array_append(&(array), &(count), sizeof(__typeof__(*(array))[1])))

#endif
