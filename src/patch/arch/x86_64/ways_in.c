/*
 * Searches a whole module for anything that leads into the bytes that a patch replaces.
 *
 * Decoding all of it would be slow, and data amid the code could hide a branch. So every byte is
 * tried as the start of a branch, and a match is dismissed only if the function around it is known,
 * and decodes to something else there.
 */
#include "patch/arch/x86_64/instruction.h"

#include "base/table.h"

enum { GRAIN = 16, LONGEST_MATCH = 6 };

struct search {
    const struct module_code *code;
    struct patch *patches;
    size_t count;
    uint64_t lowest, span;
    unsigned char *near_entry; /* for each GRAIN bytes from `lowest` on */
    /* Matches come in order of address, so a function is decoded only once. */
    struct range function;
    struct instruction last;
};

/* The patch whose first bytes hold this address, unless it has been refused. */
static struct patch *patch_at(const struct search *search, uint64_t address)
{
    if (address - search->lowest >= search->span ||
        !search->near_entry[(address - search->lowest) / GRAIN])
        return NULL;
    struct patch *patch = patch_before(search->patches, search->count, address);
    return patch && !patch->refusal && address < patch->site + PATCH_SIZE ? patch : NULL;
}

static uint64_t behind_distance(const unsigned char *bytes, uint64_t address, size_t opcode_size)
{
    int32_t distance;
    memcpy(&distance, bytes + opcode_size, sizeof distance);
    return address + opcode_size + sizeof distance + (uint64_t)(int64_t)distance;
}

/* Where these bytes would lead if they were a branch, xbegin or a lea relative to rip, or 0. */
static uint64_t possible_target(const unsigned char *bytes, uint64_t address)
{
    unsigned char first = bytes[0], second = bytes[1];
    if ((first & 0xf0) == 0x70 || (first & 0xfc) == 0xe0 || first == 0xeb)
        return address + 2 + (uint64_t)(int64_t)(int8_t)second;
    if (first == 0xe8 || first == 0xe9)
        return behind_distance(bytes, address, 1);
    if ((first == 0x0f && (second & 0xf0) == 0x80) || (first == 0xc7 && second == 0xf8) ||
        (first == 0x8d && (second & 0xc7) == 0x05))
        return behind_distance(bytes, address, 2);
    return 0;
}

static bool may_be_real(struct search *search, uint64_t address, uint64_t target)
{
    struct instruction *last = &search->last;
    if (!range_has(search->function, address)) {
        search->function = module_code_extent_at(search->code, address);
        last->next = search->function.start;
    }
    if (!range_has(search->function, address))
        return true;
    while (last->next <= address)
        if (!instruction_read(last, search->code, last->next)) {
            search->function = (struct range){0};
            return true;
        }
    return last->target == target || last->referred == target;
}

/* What jumps to the very start may have left values below the stack pointer, where a hook writes.
 */
static void check_match(struct search *search, uint64_t address, unsigned char opcode,
                        uint64_t target)
{
    struct patch *patch = patch_at(search, target);
    if (!patch)
        return;
    bool is_jump = opcode != 0xe8 && opcode != 0x8d;
    if (target == patch->start && !(is_jump && patch->uses_red_zone))
        return;
    if (may_be_real(search, address, target))
        patch->refusal = target == patch->start ? REFUSED_NOT_CALLED : REFUSED_BRANCH;
}

static void search_code(struct search *search, const unsigned char *bytes, size_t size,
                        uint64_t address)
{
    for (size_t at = 0; at < size; at++) {
        unsigned char padded[LONGEST_MATCH] = {0};
        const unsigned char *here =
            size - at < sizeof padded ? memcpy(padded, bytes + at, size - at) : bytes + at;
        uint64_t target = possible_target(here, address + at);
        if (target)
            check_match(search, address + at, *here, target);
    }
}

/* Tables of labels hold addresses, or else the relocations do from which the loader fills them. */
static void search_words(struct search *search, const unsigned char *bytes, size_t size,
                         uint64_t address)
{
    uint64_t word;
    for (size_t at = -address % sizeof word; at + sizeof word <= size; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        struct patch *patch = patch_at(search, word);
        if (patch && word != patch->start)
            patch->refusal = REFUSED_BRANCH;
    }
}

static void search_module(struct search *search)
{
    const struct elf_file *file = search->code->file;
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        size_t size;
        const unsigned char *bytes = elf_view_at(search->code->view, segment->p_vaddr, &size);
        if (segment->p_type != PT_LOAD || !bytes)
            continue;
        if (segment->p_flags & PF_X)
            search_code(search, bytes, size, segment->p_vaddr);
        search_words(search, bytes, size, segment->p_vaddr);
    }
}

void machine_check_ways_in(const struct module_code *code, struct patch *patches, size_t count)
{
    struct search search = {.code = code, .patches = patches, .count = count};
    for (size_t i = 0; i < count; i++) {
        if (patches[i].refusal)
            continue;
        search.lowest = search.span ? search.lowest : patches[i].start;
        search.span = patches[i].site + PATCH_SIZE - search.lowest;
    }
    if (!search.span)
        return;
    bool is_too_wide = search.span > PATCH_REACH;
    AUTO_FREE unsigned char *near_entry = search.near_entry =
        must_have(calloc(is_too_wide ? 1 : search.span / GRAIN + 1, 1));
    for (struct patch *patch = patches; patch < patches + count; patch++) {
        if (is_too_wide && !patch->refusal)
            patch->refusal = REFUSED_NO_ROOM;
        for (uint64_t at = patch->start; !patch->refusal && at < patch->site + PATCH_SIZE; at++)
            near_entry[(at - search.lowest) / GRAIN] = 1;
    }
    if (!is_too_wide)
        search_module(&search);
}
