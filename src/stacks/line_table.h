/*
 * The lines of one compilation unit. libdw's own table takes some ten times the memory, and can be
 * freed only with its whole session. So we copy it out of a session that is ended from time to
 * time.
 */
#ifndef PERCH_STACKS_LINE_TABLE_H
#define PERCH_STACKS_LINE_TABLE_H

#include "base/util.h"

#include <elfutils/libdw.h>

struct line_row {
    uint64_t address; /* it holds from here to the next row */
    uint32_t file;
    int32_t line;
};

struct line_table {
    struct line_row *rows;
    size_t row_count;
    char **files;
    size_t file_count;
};

struct line_reader {
    Dwarf *session;
    size_t rows_read;
};

void line_table_read(struct line_table *table, struct line_reader *reader, Dwarf_Die *unit);
void line_table_free(struct line_table *table);
void line_reader_close(struct line_reader *reader);

/* Each gives NULL if there is no such thing. */
const struct line_row *line_table_find(const struct line_table *table, uint64_t address);
const char *line_table_file(const struct line_table *table, uint64_t number);

#endif
