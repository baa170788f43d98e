#include "target/python/strings.h"

enum { TYPE_IS_STRING = 1 << 28, LONGEST_STRING = 1 << 30 };

struct string {
    uint64_t data, length;
    unsigned width; /* of a character, in bytes */
    bool is_ascii;
};

static bool find_characters(struct python_memory *memory, uint64_t object, struct string *string)
{
    const struct python_layout *layout = &memory->interpreter->layout;
    if (!(python_type_flags(memory, python_type_of(memory, object)) & TYPE_IS_STRING))
        return false;
    /* After the length and the hash come bit fields: interned, kind, compact and ascii. */
    unsigned state = (unsigned)python_int(memory, object, layout->object_size + 16);
    state >>= layout->free_threaded && layout->minor >= 14 ? 8 : 2;
    string->length = python_length_of(memory, object);
    string->width = state & 7;
    string->is_ascii = state & 16;
    if (state & 8)
        string->data = object + (string->is_ascii ? layout->ascii_size : layout->compact_size);
    else
        string->data = python_word(memory, object, layout->compact_size);
    return string->length <= LONGEST_STRING &&
           (string->width == 1 || string->width == 2 || string->width == 4);
}

static char *encode(char *to, uint32_t character)
{
    /* A file's name that is not UTF-8 has its bytes as lone surrogates. */
    if (!character || character > 0x10ffff || (character >= 0xd800 && character <= 0xdfff))
        character = '?';
    if (character < 0x80) {
        *to++ = (char)character;
        return to;
    }
    int following = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    *to++ = (char)(0xff80 >> following | character >> 6 * following);
    while (following--)
        *to++ = (char)(0x80 | (character >> 6 * following & 0x3f));
    return to;
}

static char *encode_all(char *to, const unsigned char *from, size_t count,
                        const struct string *string)
{
    if (string->is_ascii) {
        for (size_t i = 0; i < count; i++) {
            unsigned char character = *(const volatile unsigned char *)(from + i);
            *to++ = (char)(character && character < 0x80 ? character : '?');
        }
        return to;
    }
    for (; count--; from += string->width) {
        uint32_t character = 0;
        for (unsigned i = 0; i < string->width; i++)
            character |= (uint32_t)from[i] << 8 * i;
        to = encode(to, character);
    }
    return to;
}

size_t python_copy_string(struct python_memory *memory, uint64_t object, char *to, size_t size)
{
    struct string string;
    if (!size || !find_characters(memory, object, &string))
        return 0;
    size_t fits = (size - 1) / (string.is_ascii ? 1 : string.width == 4 ? 4 : string.width + 1);
    char *end = to;
    for (uint64_t at = string.length > fits ? string.length - fits : 0; at < string.length;) {
        size_t count = PYTHON_LARGEST_VIEW / string.width;
        count = count < string.length - at ? count : string.length - at;
        const unsigned char *bytes =
            memory->view(memory, string.data + at * string.width, count * string.width);
        if (!bytes)
            return 0;
        end = encode_all(end, bytes, count, &string);
        at += count;
    }
    *end++ = '\0';
    return (size_t)(end - to);
}
