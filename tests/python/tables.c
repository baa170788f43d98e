/*
 * Shows what perch makes of an interpreter's tables, for comparison with the interpreter.
 * usage: tables MINOR FREE_THREADED layout|lines
 */
#include "base/util.h"
#include "python/line_table.h"

#include <stdio.h>

/* Reads a header and a table for each code object, and prints the line of each instruction. */
static int print_lines(unsigned minor)
{
    static unsigned char bytes[1 << 20];
    struct {
        int32_t first_line;
        uint32_t table_size, code_size;
    } code;
    while (fread(&code, sizeof code, 1, stdin) == 1) {
        if (code.table_size > sizeof bytes ||
            fread(bytes, 1, code.table_size, stdin) != code.table_size)
            return 1;
        for (uint64_t offset = 0; offset < code.code_size; offset += 2)
            printf("%d ", line_in_table(minor, bytes, code.table_size, code.first_line, offset));
        putchar('\n');
    }
    return 0;
}

int main(int argc, char **argv)
{
    struct python_layout layout;
    if (argc != 4 || !python_layout_of((unsigned)atoi(argv[1]), atoi(argv[2]), &layout))
        return 2;
    if (strcmp(argv[3], "lines") == 0)
        return print_lines(layout.minor);
    return fwrite(&layout, sizeof layout, 1, stdout) != 1;
}
