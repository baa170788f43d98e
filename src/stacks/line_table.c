#include "stacks/line_table.h"

#include "base/table.h"
#include "stacks/sorted.h"

enum { ROWS_PER_SESSION = 20000 };

#define NO_FILE UINT32_MAX

static void add_row(struct line_table *table, Dwarf_Line *line)
{
    struct line_row row = {0};
    Dwarf_Files *files;
    size_t file;
    bool ends = false;
    dwarf_lineaddr(line, &row.address);
    dwarf_lineno(line, &row.line);
    dwarf_lineendsequence(line, &ends);
    row.file = ends || dwarf_line_file(line, &files, &file) != 0 ? NO_FILE : (uint32_t)file;
    /* Of several rows for one address, the last counts. */
    if (table->row_count && table->rows[table->row_count - 1].address == row.address)
        table->row_count--;
    const struct line_row *last = table->row_count ? &table->rows[table->row_count - 1] : NULL;
    if (!last || last->file != row.file || last->line != row.line)
        table->rows[table->row_count++] = row;
}

static void copy_files(struct line_table *table, Dwarf_Die *unit)
{
    Dwarf_Files *files;
    if (dwarf_getsrcfiles(unit, &files, &table->file_count) != 0)
        return;
    table->files = must_have(calloc(table->file_count + 1, sizeof(char *)));
    for (size_t i = 0; i < table->file_count; i++) {
        const char *path = dwarf_filesrc(files, i, NULL, NULL);
        table->files[i] = path ? must_have(strdup(path)) : NULL;
    }
}

void line_table_read(struct line_table *table, struct line_reader *reader, Dwarf_Die *unit)
{
    Dwarf *dwarf = dwarf_cu_getdwarf(unit->cu);
    if (!reader->session) {
        reader->session = dwarf_begin_elf(dwarf_getelf(dwarf), DWARF_C_READ, NULL);
        if (reader->session)
            dwarf_setalt(reader->session, dwarf_getalt(dwarf));
    }
    Dwarf_Die same;
    Dwarf_Lines *lines;
    size_t count;
    if (!dwarf_offdie(reader->session, dwarf_dieoffset(unit), &same) ||
        dwarf_getsrclines(&same, &lines, &count) != 0)
        return;
    table->rows = must_have(calloc(count + 1, sizeof *table->rows));
    for (size_t i = 0; i < count; i++)
        add_row(table, dwarf_onesrcline(lines, i));
    table->rows = must_have(reallocarray(table->rows, table->row_count + 1, sizeof *table->rows));
    copy_files(table, &same);
    reader->rows_read += count;
    if (reader->rows_read > ROWS_PER_SESSION)
        line_reader_close(reader);
}

void line_reader_close(struct line_reader *reader)
{
    dwarf_end(reader->session);
    *reader = (struct line_reader){0};
}

void line_table_free(struct line_table *table)
{
    for (size_t i = 0; table->files && i < table->file_count; i++)
        free(table->files[i]);
    free(table->files);
    free(table->rows);
}

const struct line_row *line_table_find(const struct line_table *table, uint64_t address)
{
    size_t count = count_up_to(table->rows, table->row_count, sizeof *table->rows, address);
    return count ? &table->rows[count - 1] : NULL;
}

const char *line_table_file(const struct line_table *table, uint64_t number)
{
    return table->files && number < table->file_count ? table->files[number] : NULL;
}
