/* Reports for the terminal: drawn into memory, and then fitted to the screen. */
#include "report/output.h"

#include "base/text.h"
#include "recording/difference.h"
#include "report/report.h"
#include "report/text/screen.h"

enum { ROWS_ON_A_TERMINAL = 30 };

struct sheet {
    struct report report;
    struct screen screen;
    FILE *file;
    char *text;
    size_t size;
};

static void sheet_begin(struct sheet *sheet, struct recording *recording, FILE *file, bool whole)
{
    *sheet = (struct sheet){.screen = whole ? (struct screen){0} : screen_of(file), .file = file};
    report_begin(&sheet->report, recording, must_have(open_memstream(&sheet->text, &sheet->size)));
    sheet->report.limit = !whole && isatty(fileno(file)) ? ROWS_ON_A_TERMINAL : -1;
    sheet->report.width = sheet->screen.width;
    sheet->report.full_names = whole;
}

/* A name that was cut to a number of bytes may end in half a character. */
static char *clean_lines(char *text)
{
    for (char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        text_clean(line);
        *end = '\n';
    }
    return text;
}

static void sheet_print(struct sheet *sheet, bool has_only_tables)
{
    fclose(sheet->report.file);
    screen_print(sheet->file, sheet->screen, clean_lines(must_have(sheet->text)), has_only_tables);
    free(sheet->text);
    report_end(&sheet->report);
}

perch_error *output_report(struct recording *recording, FILE *file, bool whole)
{
    struct sheet sheet;
    sheet_begin(&sheet, recording, file, whole);
    if (!recording->error)
        write_text(&sheet.report);
    sheet_print(&sheet, text_has_only_tables(&sheet.report));
    return recording_status(recording);
}

perch_error *output_findings(struct recording *recording, FILE *file)
{
    struct report report;
    report_begin(&report, recording, file);
    report.width = screen_of(file).width;
    if (!recording->error)
        write_findings_text(&report);
    report_end(&report);
    return recording_status(recording);
}

perch_error *output_live(struct recording *recording, FILE *file, int64_t limit,
                         enum row_order order, bool with_keys)
{
    struct report report;
    report_begin(&report, recording, file);
    report.limit = limit;
    report.order = order;
    /* The live view is shown on stderr, and keeps clear of the last column. */
    report.width = screen_of(stderr).width;
    report.width -= report.width > 0;
    if (with_keys && text_has_only_tables(&report))
        fputs("q ends it; t sorts by total, c by count, n by name, s as at the start\n", file);
    else if (with_keys)
        fputs("q ends it\n", file);
    if (!recording->error)
        write_live_text(&report);
    report_end(&report);
    return recording_status(recording);
}

perch_error *output_diff(struct recording *before, struct recording *after, FILE *file, bool whole)
{
    struct difference difference;
    perch_error *error = difference_find(&difference, before, after);
    if (!error) {
        struct sheet sheet;
        struct report earlier;
        sheet_begin(&sheet, after, file, whole);
        report_begin(&earlier, before, sheet.report.file);
        write_diff_text(&sheet.report, &earlier, &difference);
        report_end(&earlier);
        sheet_print(&sheet, true);
    }
    difference_free(&difference);
    return error_first(error, error_first(recording_status(before), recording_status(after)));
}
