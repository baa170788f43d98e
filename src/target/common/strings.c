/*
 * The few string functions that the tools and the compiler's own code call. A program may replace
 * libc's, as a sanitizer does, so the tools carry theirs.
 */
#include "machine_runtime.h"

#include <string.h>

void *memcpy(void *restrict to, const void *restrict from, size_t size)
{
    machine_copy(to, from, size);
    return to;
}

void *memset(void *to, int value, size_t size)
{
    for (unsigned char *byte = to; size--;)
        *byte++ = (unsigned char)value;
    return to;
}

int memcmp(const void *left, const void *right, size_t size)
{
    for (const unsigned char *a = left, *b = right; size--; a++, b++)
        if (*a != *b)
            return *a - *b;
    return 0;
}

size_t strlen(const char *text)
{
    size_t length = 0;
    while (text[length])
        length++;
    return length;
}

int strncmp(const char *a, const char *b, size_t size)
{
    for (; size && *a && *a == *b; size--)
        a++, b++;
    return size ? (unsigned char)*a - (unsigned char)*b : 0;
}

int strcmp(const char *a, const char *b)
{
    return strncmp(a, b, (size_t)-1);
}

char *stpcpy(char *restrict to, const char *restrict from)
{
    while ((*to = *from++))
        to++;
    return to;
}
