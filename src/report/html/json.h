/*
 * The page's data, which is JSON. A table is {"columns": [names], "cells": [row after row]}: the
 * scripts read it by name, and it is a third the size of a list of objects.
 */
#ifndef PERCH_REPORT_HTML_JSON_H
#define PERCH_REPORT_HTML_JSON_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct json {
    FILE *file;
    bool needs_comma;
};

/* The key is NULL in a list. */
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);
void json_number(struct json *json, const char *key, int64_t number);
void json_real(struct json *json, const char *key, double number);
void json_text(struct json *json, const char *key, const char *text);

/* `columns` has their names, with spaces between. */
void json_open_table(struct json *json, const char *key, const char *columns);
void json_close_table(struct json *json);

/* `types` has a letter for each cell: 'i' for an int64_t, 'z' for a size_t, 'b' for a bool, 'd' for
 * a double and 't' for text. */
void json_cells(struct json *json, const char *types, ...);

#endif
