#include "target/hooks/slot_writer.h"

#include <linux/futex.h>
#include <sys/mman.h>

/* The program may have changed the protection. The kernel can try a write without a crash. */
static bool is_writable(void **slot)
{
    uint32_t nobody_waits = 0;
    return SYSTEM_CALL(SYS_futex, &nobody_waits, FUTEX_WAKE_OP_PRIVATE, 0, 0, slot,
                       FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

static bool protect(uintptr_t page, int protection)
{
    return SYSTEM_CALL(SYS_mprotect, page, libraries.page_size, protection) == 0;
}

void slot_writer_finish(struct slot_writer *writer)
{
    if (writer->unprotected)
        protect(writer->page, PROT_READ);
    *writer = (struct slot_writer){.library = writer->library};
}

bool slot_write(struct slot_writer *writer, void **slot, void *expected, void *value)
{
    uintptr_t page = (uintptr_t)slot & -libraries.page_size;
    if (page != writer->page) {
        slot_writer_finish(writer);
        writer->page = page;
        writer->writable = is_writable(slot);
        writer->unprotected = !writer->writable && page >= writer->library->read_only_start &&
                              page < writer->library->read_only_end &&
                              protect(page, PROT_READ | PROT_WRITE);
    }
    if (!writer->writable && !writer->unprotected)
        return false;
    __atomic_compare_exchange_n(slot, &expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    return true;
}
