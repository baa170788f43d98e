/* Members of JSON objects. What is not known is null. */
#ifndef PERCH_REPORT_EXPORT_JSON_H
#define PERCH_REPORT_EXPORT_JSON_H

#include "report/report.h"

/* `before` is the punctuation that leads to the member. The others follow a comma. */
void put_text(FILE *file, const char *before, const char *key, const char *text);
void put_number(FILE *file, const char *key, int64_t number, bool known);
void put_numbers(FILE *file, const char *key, const int64_t *numbers, size_t count);
void put_flag(FILE *file, const char *key, bool flag);

#endif
