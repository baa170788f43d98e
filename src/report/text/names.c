/* Functions' names on the terminal. */
#include "report/report.h"
#include "report/text/screen.h"

enum { NARROWEST_NAME = 24 };

void report_add_name(struct report *report, const char *name)
{
    /* Python's names have brackets too, but begin with them or have a dot before them. */
    const char *bracket = strpbrk(name, "<(");
    if (strstr(name, "::") || (bracket && bracket > name && bracket[-1] != '.'))
        short_names_add(&report->short_names, name);
}

static void add_all_names(struct report *report)
{
    sqlite3_stmt *row =
        db_query(report->recording, "SELECT name FROM functions WHERE language = 'native'", "");
    while (db_next(report->recording, row)) {
        AUTO_FREE char *name = db_text(row, 0);
        report_add_name(report, name);
    }
}

const char *report_name(struct report *report, const char *name)
{
    if (report->full_names)
        return name;
    if (!report->has_short_names) {
        if (!report->short_names.count)
            add_all_names(report);
        short_names_settle(&report->short_names);
        report->has_short_names = true;
    }
    return short_names_find(&report->short_names, name);
}

void print_name(struct report *report, size_t used, const char *name, const char *tail)
{
    size_t taken = used + columns_of(tail);
    size_t room = !report->width ? SIZE_MAX : MAX(report->width, taken + NARROWEST_NAME) - taken;
    print_elided(report->file, report_name(report, name), room);
    fprintf(report->file, "%s\n", tail);
}
