#include "session/code_editor.h"

static void flush(struct code_editor *editor)
{
    struct range changed = editor->changed;
    if (changed.end)
        editor->error =
            error_first(editor->error,
                        process_write(editor->process, editor->page + changed.start,
                                      editor->bytes + changed.start, changed.end - changed.start));
    editor->changed = (struct range){0};
}

bool code_editor_replace(struct code_editor *editor, uint64_t address, const unsigned char *old,
                         const unsigned char *new, size_t size)
{
    uint64_t page = align_down(address, EDITED_PAGE), offset = address - page;
    if (page != editor->page) {
        flush(editor);
        editor->page = page;
        editor->is_readable = space_read(&editor->process->space, page, editor->bytes, EDITED_PAGE);
    }
    if (!editor->is_readable || !fits_in_page(address, size) ||
        memcmp(editor->bytes + offset, old, size) != 0)
        return false;
    memcpy(editor->bytes + offset, new, size);
    struct range *changed = &editor->changed;
    *changed = (struct range){changed->end ? MIN(changed->start, offset) : offset,
                              MAX(changed->end, offset + size)};
    return true;
}

perch_error *code_editor_finish(struct code_editor *editor)
{
    flush(editor);
    return editor->error;
}
