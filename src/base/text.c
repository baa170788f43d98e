#include "base/text.h"

#include "base/util.h"

/* The length of the printable character at `text`, or 0 if there is none. */
static size_t printable_length(const unsigned char *text)
{
    if (text[0] < 0x80)
        return text[0] >= ' ' && text[0] != 0x7f;
    size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    if (text[0] < 0xc2 || text[0] > 0xf4)
        return 0;
    uint32_t point = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (text[i] & 0x3fU);
    }
    /* Terminals act on U+0080 to U+009F as they do on escape sequences. */
    static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < least[length] || point > 0x10ffff || surrogate ? 0 : length;
}

char *text_clean(char *text)
{
    for (char *at = text; *at;) {
        size_t length = printable_length((unsigned char *)at);
        if (length)
            at += length;
        else
            *at++ = '?';
    }
    return text;
}

char *text_copy(char *to, size_t size, const char *from, size_t from_size)
{
    size_t length = strnlen(from, MIN(size - 1, from_size));
    memcpy(to, from, length);
    to[length] = '\0';
    return text_clean(to);
}

void text_write_json(FILE *file, const char *text)
{
    putc('"', file);
    while (*text) {
        size_t length = printable_length((const unsigned char *)text);
        if (*text == '"' || *text == '\\')
            fprintf(file, "\\%c", *text);
        else if (*text == '<' || (unsigned char)*text < ' ')
            fprintf(file, "\\u%04x", *text);
        else if (length)
            fwrite(text, 1, length, file);
        else
            putc('?', file);
        text += length ? length : 1;
    }
    putc('"', file);
}
