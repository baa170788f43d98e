/* Writing to a module's import slots, and leaving each page as protected as it was. */
#ifndef PERCH_TARGET_HOOKS_SLOT_WRITER_H
#define PERCH_TARGET_HOOKS_SLOT_WRITER_H

#include "target/hooks/library.h"

#pragma GCC visibility push(hidden)

/* Starts zeroed but for the module. */
struct slot_writer {
    const struct library *library;
    uintptr_t page;
    bool writable, unprotected;
};

/* False if the page cannot be written. A slot that no longer holds `expected` is left alone. */
bool slot_write(struct slot_writer *writer, void **slot, void *expected, void *value);
void slot_writer_finish(struct slot_writer *writer);

#pragma GCC visibility pop

#endif
