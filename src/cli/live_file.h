/*
 * The recording that a run fills as it goes, so that it survives perch. It has its final name from
 * the start, unless that would destroy an earlier file.
 */
#ifndef PERCH_CLI_LIVE_FILE_H
#define PERCH_CLI_LIVE_FILE_H

#include "cli/targets.h"
#include "report/output.h"

struct live_file {
    struct recording recording;
    struct draft draft;  /* its path is where the file is now */
    const char *pattern; /* the -o that it is, or NULL */
    bool temporary;      /* it is wanted only until the outputs are written */
    bool in_memory;      /* nothing is to be saved */
};

/* Also proves that every output can be written. */
MUST_CHECK perch_error *live_file_create(struct live_file *file, const struct targets *targets);

/* Puts it in place or removes it, and says which. After a failure, whatever holds data stays. */
MUST_CHECK perch_error *live_file_close(struct live_file *file, bool has_data, bool succeeded);

#endif
