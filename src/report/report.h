/* The writers of each format. A failure shows in the recording's status, or in the stream's. */
#ifndef PERCH_REPORT_REPORT_H
#define PERCH_REPORT_REPORT_H

#include "recording/call_tree.h"
#include "recording/summary.h"
#include "report/short_names.h"

#include <stdio.h>

struct report {
    struct recording *recording;
    struct processes processes;
    struct kind kinds[MOST_KINDS];
    size_t kind_count;
    int64_t origin_ns; /* the start of the whole recording, of which this may be one file's part */
    FILE *file;
    int64_t limit; /* rows of a table on the terminal; -1 for all */
    size_t width;  /* of the terminal; 0 for no limit */
    enum row_order order;
    bool full_names, has_short_names;
    struct short_names short_names;
};

void report_begin(struct report *report, struct recording *recording, FILE *file);
void report_end(struct report *report);

void write_text(struct report *report);
void write_findings_text(struct report *report);
void write_findings_json(struct report *report);
void write_live_text(struct report *report);
struct difference;
void write_diff_text(struct report *after, struct report *before,
                     const struct difference *difference);
void write_trace_events(struct report *report);
void write_html(struct report *report);
void write_diff_html(struct report *after, struct report *before,
                     const struct difference *difference);
void write_places_json(struct report *report); /* of the processes of the kind "stacks" */

/* These take a recording of one kind. */
void write_csv(struct report *report);
void write_folded(struct report *report);
void write_pprof(struct report *report);

/* ---- Figures and names ---- */

struct cell {
    char text[24];
};

struct cell format_time(int64_t ns);
struct cell format_bytes(int64_t bytes);
struct cell format_amount(int64_t value, enum unit unit);
double percent_of(int64_t part, int64_t whole);

struct phrase {
    char text[200];
};

/* Such as "train.py:42"; "" if the frame's line is not known. */
struct phrase format_line(const struct profile_frame *frame);

/* Such as ", perf engine at 99 Hz"; "" if there is nothing to say. */
struct phrase format_method(const struct process_row *process, const struct kind *kind);

/* What perch did to the processes of a kind, or "". */
struct phrase format_force(const struct processes *processes, const struct kind *kind);

/* A node's name. That of a Python function is followed by its file and line. The caller frees it.
 */
char *node_label(const struct call_tree *tree, const struct node *node);

bool profile_has_python(const struct profile *profile);

/* ---- The terminal's views. A kind names its own; text.c lists them. ---- */

void write_calls_text(struct report *report, const struct kind *kind, bool brief);
void write_functions_text(struct report *report, const struct kind *kind, bool brief);
void write_allocations_text(struct report *report, const struct kind *kind, bool brief);
void write_places_text(struct report *report, const struct kind *kind, bool brief);
void write_wall_text(struct report *report, const struct kind *kind, bool brief);
void write_why_text(struct report *report, const struct kind *kind, bool brief);

/* Whether the ends of the text's paragraphs may be dropped, to fit a screen. */
bool text_has_only_tables(const struct report *report);

/* ---- Parts of views ---- */

void write_notes(struct report *report);

/* One line: what was recorded, for how long, and how. */
void write_heading(const struct report *report, const struct kind *kind);

/* A function's name, shortened unless the user asked for whole ones. */
const char *report_name(struct report *report, const char *name);

/* Before the first report_name: tells apart just these names, and not all of the recording's. */
void report_add_name(struct report *report, const char *name);

/* Ends a line, of which `used` columns are written, with a name that leaves room for `tail`. */
void print_name(struct report *report, size_t used, const char *name, const char *tail);

/* Innermost first. A deep stack is cut, but not before the first frame of the user's own. */
void print_stack(struct report *report, const struct profile *profile, size_t frame, int indent);

void print_call_sites(struct report *report, const struct profile *profile);
void print_slow_calls(struct report *report, const struct profile *profile);

/* A table by the innermost line of the user's own code. False if that would say nothing new. */
bool write_own_lines(struct report *report, const struct profile *profile, bool brief);

#endif
