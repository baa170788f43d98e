#include "target/trace/signal_returns.h"

#include "target/hooks/loader_lock.h"

/* The code of two modules that never go. Any other return address may lead nowhere. */
static struct code {
    uintptr_t start, size;
} homes[2];

static struct code code_at(uintptr_t address)
{
    const struct library *library = libraries_at((const void *)address);
    if (!library || !library_code_is_readable((const void *)library->code_start, 1))
        return (struct code){0};
    return (struct code){library->code_start,
                         library->code_end - library->code_start - sizeof MACHINE_SIGNAL_RETURN};
}

/* glibc's has an unwind table. musl's loader is also its C library. */
void signal_returns_find(void)
{
    homes[0] = code_at(libraries.vdso);
    homes[1] = code_at(loader_is_glibc() ? 0 : libraries.loader);
}

bool is_signal_return(uintptr_t return_address)
{
    for (size_t i = 0; i < COUNT_OF(homes); i++)
        if (return_address - homes[i].start < homes[i].size)
            return memcmp((const void *)return_address, MACHINE_SIGNAL_RETURN,
                          sizeof MACHINE_SIGNAL_RETURN - 1) == 0;
    return false;
}
