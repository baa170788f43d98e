#include "report/html/json.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

static void begin_value(struct json *json, const char *key)
{
    if (json->needs_comma)
        putc(',', json->file);
    if (key)
        fprintf(json->file, "\n\"%s\":", key);
    json->needs_comma = true;
}

void json_open(struct json *json, const char *key, char bracket)
{
    begin_value(json, key);
    putc(bracket, json->file);
    json->needs_comma = false;
}

void json_close(struct json *json, char bracket)
{
    putc(bracket, json->file);
    json->needs_comma = true;
}

void json_number(struct json *json, const char *key, int64_t number)
{
    begin_value(json, key);
    fprintf(json->file, "%" PRId64, number);
}

void json_real(struct json *json, const char *key, double number)
{
    begin_value(json, key);
    fprintf(json->file, "%.15g", isfinite(number) ? number : 0);
}

void json_text(struct json *json, const char *key, const char *text)
{
    begin_value(json, key);
    text_write_json(json->file, text);
}

void json_open_table(struct json *json, const char *key, const char *columns)
{
    json_open(json, key, '{');
    json_open(json, "columns", '[');
    while (*columns) {
        int length = (int)strcspn(columns, " ");
        begin_value(json, NULL);
        fprintf(json->file, "\"%.*s\"", length, columns);
        columns += length + (columns[length] == ' ');
    }
    json_close(json, ']');
    json_open(json, "cells", '[');
}

void json_close_table(struct json *json)
{
    json_close(json, ']');
    json_close(json, '}');
}

void json_cells(struct json *json, const char *types, ...)
{
    va_list cells;
    va_start(cells, types);
    for (; *types; types++) {
        if (*types == 'i')
            json_number(json, NULL, va_arg(cells, int64_t));
        else if (*types == 'z')
            json_number(json, NULL, (int64_t)va_arg(cells, size_t));
        else if (*types == 'b')
            json_real(json, NULL, va_arg(cells, int));
        else if (*types == 'd')
            json_real(json, NULL, va_arg(cells, double));
        else
            json_text(json, NULL, va_arg(cells, const char *));
    }
    va_end(cells);
}
