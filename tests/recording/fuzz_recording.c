/* A recording may come from anywhere. The input is one; it is merged, selected, compared and shown.
 */
#include "fuzz/fuzz.h"
#include "recording/selection.h"
#include "recording/summary.h"
#include "report/output.h"
#include "report/report.h"

static void show(struct recording *recording, FILE *sink)
{
    error_discard(output_report(recording, sink, false));
    struct report report;
    report_begin(&report, recording, sink);
    write_html(&report);
    write_trace_events(&report);
    /* These formats take one kind, and the last two need samples. */
    for (size_t i = 0; report.processes.count && i < report.kind_count; i++) {
        report.kinds[0] = report.kinds[i];
        write_csv(&report);
        if (report.kinds->metric_count) {
            write_folded(&report);
            write_pprof(&report);
        }
    }
    report_end(&report);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char path[] = P_tmpdir "/perch-fuzz-XXXXXX";
    AUTO_CLOSE int fd = mkstemp(path);
    FILE *sink = must_have(fopen("/dev/null", "we"));
    struct recording whole = {0}, part = {0};
    if (write(fd, data, size) == (ssize_t)size && error_discard(recording_open(&whole, path))) {
        struct selection late = {.from_ns = size % 2 ? 0 : recording_start(&whole) | 1};
        if (error_discard(recording_select(&part, &whole, &late))) {
            show(&part, sink);
            error_discard(output_diff(&whole, &part, sink, false));
        }
        show(&whole, sink);
    }
    recording_close(&part);
    recording_close(&whole);
    fclose(sink);
    unlink(path);
    return 0;
}
