#include "target/python/lines.h"

/* Reads a table one byte after another, a view at a time. */
struct cursor {
    struct python_memory *memory;
    size_t *allowance;
    uint64_t address, left;
    const unsigned char *at, *end;
    bool failed;
};

static bool refill(struct cursor *cursor)
{
    size_t size = cursor->left < PYTHON_LARGEST_VIEW ? cursor->left : PYTHON_LARGEST_VIEW;
    if (!size)
        return false;
    const unsigned char *bytes = cursor->memory->view(cursor->memory, cursor->address, size);
    if (!bytes || size > *cursor->allowance) {
        cursor->failed = true;
        return false;
    }
    *cursor->allowance -= size;
    cursor->address += size;
    cursor->left -= size;
    cursor->at = bytes;
    cursor->end = bytes + size;
    return true;
}

/* -1 at the end. */
static inline int next_byte(struct cursor *cursor)
{
    return cursor->at < cursor->end || refill(cursor) ? *cursor->at++ : -1;
}

/* Up to 3.9: each pair moves on in the bytecode, and then in the source. */
static int64_t search_starts(struct cursor *cursor, int64_t line, uint64_t offset)
{
    uint64_t start = 0;
    for (int length; (length = next_byte(cursor)) >= 0 && (start += (unsigned)length) <= offset;)
        line += (int8_t)next_byte(cursor);
    return line;
}

/* 3.10: each pair is the length of a range, and the step to its line. */
static int64_t search_ranges(struct cursor *cursor, int64_t line, uint64_t offset)
{
    enum { NO_LINE = -128 };
    uint64_t end = 0;
    for (int length; end <= offset && (length = next_byte(cursor)) >= 0; end += (unsigned)length) {
        int8_t step = (int8_t)next_byte(cursor);
        line += step == NO_LINE ? 0 : step;
    }
    return line;
}

/* Six bits a byte, lowest first, with the sign in the very lowest. */
static int64_t next_signed(struct cursor *cursor)
{
    uint64_t value = 0;
    int byte = 64;
    for (unsigned shift = 0; byte & 64 && shift < 36 && (byte = next_byte(cursor)) >= 0; shift += 6)
        value |= (uint64_t)(byte & 63) << shift;
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* From 3.11: only the first byte of an entry has its top bit set. It gives a form and a length. */
static int64_t search_locations(struct cursor *cursor, int64_t line, uint64_t offset)
{
    enum { SAME_LINE = 10, TWO_LINES_ON = 12, WITHOUT_COLUMNS = 13, LONG_FORM = 14 };
    uint64_t end = 0;
    for (int byte; end <= offset && (byte = next_byte(cursor)) >= 0;) {
        if (!(byte & 128))
            continue;
        int form = byte >> 3 & 15;
        end += 2 * (uint64_t)((byte & 7) + 1);
        if (form == WITHOUT_COLUMNS || form == LONG_FORM)
            line += next_signed(cursor);
        else if (form > SAME_LINE && form <= TWO_LINES_ON)
            line += form - SAME_LINE;
    }
    return line;
}

static uint64_t mix_bytes(struct python_memory *memory, uint64_t hash, uint64_t address,
                          size_t size)
{
    const unsigned char *bytes = memory->view(memory, address, size);
    size_t at = 0;
    for (; bytes && at + 8 <= size; at += 8)
        hash = python_mix(hash, python_word_in(bytes + at));
    for (; bytes && at < size; at++)
        hash = python_mix(hash, bytes[at]);
    return hash;
}

/* New code often takes the very address of code that was freed, so the contents count as well. */
static uint64_t fingerprint_of(const struct cursor *cursor, int32_t first_line, uint64_t offset)
{
    enum { EACH_END = 256 };
    uint64_t hash = python_mix(python_mix(cursor->address, cursor->left), offset);
    size_t head = cursor->left < EACH_END ? cursor->left : EACH_END;
    size_t tail = cursor->left - head < EACH_END ? cursor->left - head : EACH_END;
    hash = mix_bytes(cursor->memory, python_mix(hash, (uint32_t)first_line), cursor->address, head);
    return tail ? mix_bytes(cursor->memory, hash, cursor->address + cursor->left - tail, tail)
                : hash;
}

/* An instruction that the compiler made up has no line, and gets that of the one before it. */
int32_t python_line(struct python_memory *memory, struct python_line_cache *cache, uint64_t table,
                    int32_t first_line, uint64_t offset)
{
    const struct python_layout *layout = &memory->interpreter->layout;
    struct cursor cursor = {.memory = memory,
                            .allowance = &cache->allowance,
                            .address = table + layout->object_size + 16,
                            .left = python_length_of(memory, table)};
    uint64_t fingerprint = fingerprint_of(&cursor, first_line, offset);
    __auto_type entry =
        &cache->entries[fingerprint % (sizeof cache->entries / sizeof *cache->entries)];
    if (entry->fingerprint == fingerprint)
        return entry->line;
    int64_t line = layout->minor <= 9    ? search_starts(&cursor, first_line, offset)
                   : layout->minor == 10 ? search_ranges(&cursor, first_line, offset)
                                         : search_locations(&cursor, first_line, offset);
    if (cursor.failed || line < 0 || line > INT32_MAX)
        return 0;
    entry->fingerprint = fingerprint;
    return entry->line = (int32_t)line;
}
