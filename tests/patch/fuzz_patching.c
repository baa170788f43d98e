/* Any bytes as a module's code: they are judged, and what passes is moved, without a fault. */
#include "fuzz/fuzz.h"
#include "patch/arch/arch.h"

#include <assert.h>

enum { BASE = 0x10000, LONGEST = 4096 };

static size_t read_code(const struct space *space, uint64_t address, void *buffer, size_t length)
{
    size_t size;
    const unsigned char *bytes = elf_view_at((const struct elf_view *)space, address, &size);
    if (bytes)
        memcpy(buffer, bytes, MIN(length, size));
    return MIN(length, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size = MIN(size, LONGEST);
    Elf64_Phdr segment = {PT_LOAD, PF_X, .p_vaddr = BASE, .p_filesz = size};
    struct elf_file file = {.size = size, .segments = &segment, .segment_count = 1};
    struct elf_view view = {{read_code}, &file, (unsigned char *)data};
    struct code_symbol symbol = {BASE, size / 2, "function", STT_FUNC, false};
    struct module_code code = {.file = &file, .view = &view, .symbols = &symbol, .symbol_count = 1};
    struct patch patch = {.start = BASE, .size = symbol.size};
    /* Its first instructions have been judged by the time that its tables are missed. */
    if (machine_examine(&code, &patch) != REFUSED_NO_TABLES)
        return 0;
    machine_check_ways_in(&code, &patch, 1);
    struct patch_slot slot = {0};
    if (machine_fill_slot(&slot, BASE / 2, BASE / 4, &patch))
        assert(slot.behind >= slot.site + PATCH_SIZE && slot.behind <= slot.site + LONGEST_MOVED);
    return 0;
}
