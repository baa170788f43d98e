/* Text from a target may hold anything, and must stay text wherever it is shown. */
#ifndef PERCH_BASE_TEXT_H
#define PERCH_BASE_TEXT_H

#include <stddef.h>
#include <stdio.h>

/* Replaces control characters and bytes that are not UTF-8 with '?', in place. */
char *text_clean(char *text);

/* Copies at most `from_size` bytes that need not be terminated, and cleans them. */
char *text_copy(char *to, size_t size, const char *from, size_t from_size);

/* Writes a quoted JSON string that is also safe inside an HTML script element. */
void text_write_json(FILE *file, const char *text);

#endif
