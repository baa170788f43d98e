#include "target/hooks/slot_writer.h"

#include <sys/mman.h>

/* A module's slots come in no order, and each change of protection interrupts its threads. */
static struct page {
    uintptr_t start;
    bool writable;
    _Atomic bool unprotected;
} pages[128];
static bool has_pages;

static bool protect(uintptr_t page, int protection)
{
    return SYSTEM_CALL(SYS_mprotect, page, libraries.page_size, protection) == 0;
}

static void leave_page(struct page *page)
{
    if (page->unprotected)
        protect(page->start, PROT_READ);
    page->unprotected = false;
    page->start = 0;
}

void slot_writes_finish(void)
{
    for (size_t i = 0; has_pages && i < COUNT_OF(pages); i++)
        leave_page(&pages[i]);
    has_pages = false;
}

static void enter_page(struct page *page, const struct library *library, void **slot)
{
    has_pages = true;
    page->start = (uintptr_t)slot & -libraries.page_size;
    /* The program may have changed the protection. */
    page->writable = system_can_write(slot);
    page->unprotected = !page->writable && page->start >= library->read_only_start &&
                        page->start < library->read_only_end;
    if (page->unprotected)
        page->unprotected = page->writable = protect(page->start, PROT_READ | PROT_WRITE);
}

bool slot_write(const struct library *library, void **slot, void *expected, void *value)
{
    struct page *page = &pages[(uintptr_t)slot / libraries.page_size % COUNT_OF(pages)];
    if (page->start != ((uintptr_t)slot & -libraries.page_size)) {
        leave_page(page);
        enter_page(page, library, slot);
    }
    if (page->writable)
        __atomic_compare_exchange_n(slot, &expected, value, false, __ATOMIC_SEQ_CST,
                                    __ATOMIC_SEQ_CST);
    return page->writable;
}
