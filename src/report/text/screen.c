#include "report/text/screen.h"

#include "base/table.h"

#include <sys/ioctl.h>

/* Room for the line on what is left out, perch's last message, and the prompt. */
enum { SPARE_ROWS = 3, LEAST_HEIGHT = 12, LEAST_WIDTH = 20, SHORTEST_PARAGRAPH = 6 };

struct row {
    const char *text;
    size_t length;
    size_t position; /* in its paragraph, from 1; 0 for an empty row */
    bool cut, is_note;
};

struct rows {
    struct row *items;
    size_t count;
};

struct screen screen_of(FILE *file)
{
    struct winsize size = {0};
    ioctl(fileno(file), TIOCGWINSZ, &size);
    return (struct screen){size.ws_col ? MAX(size.ws_col, LEAST_WIDTH) : 0,
                           size.ws_row ? MAX(size.ws_row, LEAST_HEIGHT) : 0};
}

static bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

size_t columns_of(const char *text)
{
    size_t columns = 0;
    for (; *text; text++)
        columns += !continues_character(*text);
    return columns;
}

/* How many of `length` bytes fit. */
static size_t bytes_in(const char *text, size_t length, size_t columns)
{
    size_t at = 0;
    while (at < length && (continues_character(text[at]) || columns--))
        at++;
    return at;
}

void print_elided(FILE *file, const char *text, size_t columns)
{
    size_t all = columns_of(text), length = strlen(text);
    if (all <= columns || columns < 8) {
        fputs(text, file);
        return;
    }
    size_t head = (columns - 2) / 3, tail = columns - 2 - head;
    fprintf(file, "%.*s..%s", (int)bytes_in(text, length, head), text,
            text + bytes_in(text, length, all - tail));
}

static void add_line(struct rows *rows, const char *text, size_t length, size_t width)
{
    bool is_table = memmem(text, length, "  ", 2), is_note = starts_with(text, "Note: ");
    do {
        size_t fitting = bytes_in(text, length, width);
        struct row row = {text, fitting, .cut = is_table && fitting < length, .is_note = is_note};
        const char *space = fitting < length ? memrchr(text, ' ', fitting + 1) : NULL;
        if (row.cut)
            row.length = bytes_in(text, length, width - 2);
        else if (space && space > text)
            row.length = (size_t)(space - text);
        if (length)
            row.position = rows->count ? rows->items[rows->count - 1].position + 1 : 1;
        *MUST_APPEND(rows->items, rows->count) = row;
        size_t taken =
            row.cut ? length : row.length + (row.length < length && text[row.length] == ' ');
        text += taken;
        length -= taken;
    } while (length);
}

static size_t rows_within(const struct rows *rows, size_t end, size_t longest_paragraph)
{
    size_t count = 0;
    for (size_t i = 0; i < end; i++)
        count += rows->items[i].position <= longest_paragraph;
    return count;
}

/* Returns how many rows with text it left out. */
static size_t print_rows(FILE *file, const struct row *rows, size_t count, size_t room,
                         size_t longest_paragraph)
{
    size_t left_out = 0;
    for (const struct row *row = rows; row < rows + count; row++) {
        /* A paragraph's title is of no use without its first rows. */
        if (!row->position && room < 4 && (size_t)(rows + count - row) > room)
            room = 0;
        if (!room || row->position > longest_paragraph) {
            left_out += row->position > 0;
            continue;
        }
        fprintf(file, "%.*s%s\n", (int)row->length, row->text, row->cut ? ".." : "");
        room--;
    }
    return left_out;
}

void screen_print(FILE *file, struct screen screen, const char *text, bool share)
{
    struct rows rows = {0};
    while (*text) {
        size_t length = strcspn(text, "\n");
        add_line(&rows, text, length, screen.width ? screen.width : SIZE_MAX);
        text += length + (text[length] != '\0');
    }
    if (!rows.count)
        return;
    size_t room = screen.height ? screen.height - SPARE_ROWS : SIZE_MAX, body = rows.count;
    while (body && rows.items[body - 1].is_note)
        body--;
    size_t note_room = rows.count <= room ? rows.count - body : MIN(rows.count - body, room / 4);
    size_t longest = room;
    while (share && longest > SHORTEST_PARAGRAPH && rows.count > room &&
           rows_within(&rows, body, longest) > room - note_room)
        longest--;
    size_t left_out = print_rows(file, rows.items, body, room - note_room, longest);
    left_out += print_rows(file, rows.items + body, rows.count - body, note_room, SIZE_MAX);
    if (left_out) {
        char line[128];
        snprintf(line, sizeof line, "(%zu more lines; -v shows all, with whole names)", left_out);
        fprintf(file, "%.*s\n", (int)MIN(screen.width ? screen.width : sizeof line, sizeof line),
                line);
    }
    free(rows.items);
}
