/*
 * Changes the code of a process whose threads are all stopped, with one write for each page. The
 * kernel copies within a page in one go, so not even SIGKILL leaves a change half made.
 */
#ifndef PERCH_SESSION_CODE_EDITOR_H
#define PERCH_SESSION_CODE_EDITOR_H

#include "process/process.h"

enum { EDITED_PAGE = 4096 };

struct code_editor {
    const struct process *process;
    perch_error *error; /* the first; the editor carries on with the next page */
    uint64_t page;
    bool is_readable;
    struct range changed;
    unsigned char bytes[EDITED_PAGE];
};

static inline bool fits_in_page(uint64_t address, size_t size)
{
    return address % EDITED_PAGE + size <= EDITED_PAGE;
}

/* Does nothing, and returns false, unless the bytes lie in one page and are now `old`. */
bool code_editor_replace(struct code_editor *editor, uint64_t address, const unsigned char *old,
                         const unsigned char *new, size_t size);

MUST_CHECK perch_error *code_editor_finish(struct code_editor *editor);

#endif
