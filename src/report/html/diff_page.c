#include "recording/difference.h"
#include "report/output.h"
#include "report/report.h"

#include <errno.h>

static perch_error *write_draft(struct recording *before, struct recording *after,
                                const struct difference *difference, const struct draft *draft)
{
    FILE *file = fopen(draft->path, "we");
    if (!file)
        return error_system(errno, "cannot write %s", draft->final);
    struct report earlier, later;
    report_begin(&earlier, before, file);
    report_begin(&later, after, file);
    write_diff_html(&later, &earlier, difference);
    report_end(&earlier);
    report_end(&later);
    bool failed = ferror(file);
    if (fclose(file) != 0 || failed)
        return error_system(errno, "cannot write %s", draft->final);
    return error_first(recording_status(before), recording_status(after));
}

perch_error *output_diff_page(struct recording *before, struct recording *after, const char *path)
{
    struct difference difference;
    struct draft draft;
    perch_error *error = difference_find(&difference, before, after);
    if (!error) {
        error = draft_create(&draft, path);
        if (!error)
            error = write_draft(before, after, &difference, &draft);
        if (!error)
            error = draft_publish(&draft);
        draft_discard(&draft);
    }
    difference_free(&difference);
    return error;
}
