#include "threads/arch/x86_64/instruction.h"

/*
 * What follows each opcode:  .  nothing           m  ModRM              p  it is a prefix
 *   1, 2, 3, 4, 8  an immediate of that length    z  one of 2 or 4      v  one of 2, 4 or 8
 *   b  ModRM and a byte       Z  ModRM and a z    t, T  like b and Z for TEST, else only ModRM
 *   e  another opcode map     x  no instruction
 */
static const char one_byte[] = "mmmm1zxxmmmm1zxe"
                               "mmmm1zxxmmmm1zxx"
                               "mmmm1zpxmmmm1zpx"
                               "mmmm1zpxmmmm1zpx"
                               "pppppppppppppppp"
                               "................"
                               "xxemppppzZ1b...."
                               "1111111111111111"
                               "bZxbmmmmmmmmmmmm"
                               "..........x....."
                               "8888....1z......"
                               "11111111vvvvvvvv"
                               "bb2.eebZ3.2..1x."
                               "mmmmxxx.mmmmmmmm"
                               "1111111144x1...."
                               "p.pp..tT......mm";

static const char two_byte[] = "mmmmx.....x.xm.x"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmxxxxmmmmmmmm"
                               "......x.exexxxxx"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "bbbbmmm.mmxxmmmm"
                               "4444444444444444"
                               "mmmmmmmmmmmmmmmm"
                               "...mbmxx...mbmmm"
                               "mmmmmmmmmmbmmmmm"
                               "mmbmbbbm........"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm";

enum { LONGEST = 15, REX_B = 1, REX_R = 4, REX_W = 8 };

struct cursor {
    unsigned char bytes[2 * LONGEST]; /* padded, so that only the final length needs a check */
    size_t at;
    unsigned rex;
    bool short_operands;
};

static unsigned take(struct cursor *cursor)
{
    return cursor->bytes[cursor->at++];
}

/* VEX and EVEX name their opcode map in the first byte of their payload. */
static char take_vector_opcode(struct cursor *cursor, unsigned escape)
{
    unsigned map = escape == 0xc5 ? 1 : cursor->bytes[cursor->at] & (escape == 0xc4 ? 31 : 7);
    cursor->at += escape == 0xc5 ? 1 : escape == 0xc4 ? 2 : 3;
    unsigned opcode = take(cursor);
    if (map == 1 && opcode == 0x77)
        return '.';
    if (map == 3 || (map == 1 && two_byte[opcode] == 'b'))
        return 'b';
    return map == 1 || map == 2 || map == 5 || map == 6 ? 'm' : 'x';
}

/* Returns the opcode's letter. */
static char take_opcode(struct cursor *cursor, unsigned *opcode)
{
    while (one_byte[ *opcode = take(cursor)] == 'p') {
        if (cursor->at == LONGEST)
            return 'x';
        cursor->rex = *opcode >> 4 == 4 ? *opcode : 0;
        cursor->short_operands |= *opcode == 0x66;
    }
    unsigned first = *opcode;
    if (one_byte[first] != 'e')
        return one_byte[first];
    *opcode = OTHER_OPCODE;
    if (first != 0x0f)
        return take_vector_opcode(cursor, first);
    unsigned second = take(cursor);
    if (two_byte[second] == 'e') {
        cursor->at++;
        return second == 0x38 ? 'm' : 'b';
    }
    *opcode = TWO_BYTE_OPCODE | second;
    return two_byte[second];
}

static void take_operands(struct cursor *cursor, struct instruction *instruction)
{
    unsigned modrm = take(cursor), mode = modrm >> 6, base = modrm & 7;
    instruction->extension = modrm >> 3 & 7;
    instruction->reg = instruction->extension | (cursor->rex & REX_R ? 8 : 0);
    if (mode == 3) {
        instruction->rm = base | (cursor->rex & REX_B ? 8 : 0);
        return;
    }
    if (base == 4)
        base = take(cursor) & 7;
    cursor->at += mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0;
}

static size_t immediate_size(const struct cursor *cursor, char form, unsigned extension)
{
    size_t full = cursor->short_operands && !(cursor->rex & REX_W) ? 2 : 4;
    if (form >= '1' && form <= '8')
        return (size_t)(form - '0');
    if ((form == 't' || form == 'T') && extension > 1)
        return 0;
    if (form == 'b' || form == 't')
        return 1;
    if (form == 'v' && cursor->rex & REX_W)
        return 8;
    return strchr("zZTv", form) ? full : 0;
}

bool instruction_parse(const unsigned char *code, size_t size, struct instruction *instruction)
{
    struct cursor cursor = {0};
    memcpy(cursor.bytes, code, MIN(size, LONGEST));
    *instruction = (struct instruction){.reg = NO_REGISTER, .rm = NO_REGISTER};
    char form = take_opcode(&cursor, &instruction->opcode);
    if (strchr("mbZtT", form))
        take_operands(&cursor, instruction);
    size_t immediate = immediate_size(&cursor, form, instruction->extension);
    instruction->length = cursor.at + immediate;
    instruction->wide = cursor.rex & REX_W;
    if (form == 'x' || instruction->length > MIN(size, LONGEST))
        return false;
    int32_t word;
    memcpy(&word, cursor.bytes + cursor.at, sizeof word);
    instruction->immediate = immediate == 1 ? (int8_t)word : word;
    return true;
}
