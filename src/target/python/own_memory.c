#include "target/python/own_memory.h"

#include "target/common/tool.h"

enum { SMALLEST_PAGE = 4096 };

struct python_interpreter python_own_interpreter;

static inline bool is_readable(struct own_memory *own, uintptr_t address)
{
    uintptr_t page = address & ~(uintptr_t)(SMALLEST_PAGE - 1);
    uintptr_t *known = &own->readable[spread_bits(page, 32) % COUNT_OF(own->readable)];
    if (*known == (page | 1))
        return true;
    if (!system_can_read(page))
        return false;
    *known = page | 1;
    return true;
}

static const unsigned char *view(struct python_memory *memory, uint64_t address, size_t size)
{
    struct own_memory *own = (struct own_memory *)memory;
    bool on_one_page = address % SMALLEST_PAGE + size <= SMALLEST_PAGE;
    return is_readable(own, address) && (on_one_page || is_readable(own, address + size - 1))
               ? (const unsigned char *)address
               : NULL;
}

void own_memory_init(struct own_memory *own)
{
    own->memory = (struct python_memory){view, &python_own_interpreter};
    memset(own->readable, 0, sizeof own->readable);
}

static unsigned digit_value(char digit)
{
    return (unsigned)(digit <= '9' ? digit - '0' : digit - 'a' + 10);
}

bool python_learn_interpreter(void)
{
    const char *digits = tool_host->public.option(&tool_host->public, "python");
    /* An emulator might reject the operation first, and so pass every address. */
    if (!digits || strlen(digits) != 2 * sizeof python_own_interpreter ||
        system_can_read(-(uintptr_t)SMALLEST_PAGE))
        return false;
    unsigned char *bytes = (unsigned char *)&python_own_interpreter;
    for (size_t i = 0; i < sizeof python_own_interpreter; i++)
        bytes[i] =
            (unsigned char)(digit_value(digits[2 * i]) << 4 | digit_value(digits[2 * i + 1]));
    return true;
}
