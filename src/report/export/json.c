#include "report/export/json.h"

#include "base/text.h"

#include <inttypes.h>

void put_text(FILE *file, const char *before, const char *key, const char *text)
{
    fprintf(file, "%s\"%s\": ", before, key);
    if (text && *text)
        text_write_json(file, text);
    else
        fputs("null", file);
}

void put_number(FILE *file, const char *key, int64_t number, bool known)
{
    if (known)
        fprintf(file, ", \"%s\": %" PRId64, key, number);
    else
        fprintf(file, ", \"%s\": null", key);
}

void put_flag(FILE *file, const char *key, bool flag)
{
    fprintf(file, ", \"%s\": %s", key, flag ? "true" : "false");
}

void put_numbers(FILE *file, const char *key, const int64_t *numbers, size_t count)
{
    fprintf(file, ", \"%s\": [", key);
    for (size_t i = 0; i < count; i++)
        fprintf(file, "%s%" PRId64, i ? ", " : "", numbers[i]);
    putc(']', file);
}
