#include "stacks/go_table.h"

#define MAGIC_1_18 UINT32_C(0xfffffff0)
#define MAGIC_1_20 UINT32_C(0xfffffff1)

/* Offsets in the runtime's pcHeader, _func and moduledata. Go 1.20 added fields to the last two. */
enum { HEADER_COUNT = 8, HEADER_TEXT = 24, HEADER_TABLES = 32, HEADER_SIZE = 72 };
enum {
    RECORD_NAME = 4,
    RECORD_FRAME_SIZES = 16,
    RECORD_FILES = 20,
    RECORD_LINES = 24,
    RECORD_TABLE_COUNT = 28,
    RECORD_UNIT = 32,
    RECORD_FLAGS = 36, /* four bytes: a kind, flags, padding and the count of data */
};
enum { MODULE_NAMES = 8, MODULE_TEXT = 22 * 8, MODULE_FUNCTION_DATA = 38 * 8 };
enum { WRITES_SP = 2 << 8, INLINE_INDEX_TABLE = 2, INLINE_TREE_DATA = 3 };

static struct go_bytes bytes_from(struct go_bytes bytes, uint64_t offset)
{
    return offset < bytes.size ? (struct go_bytes){bytes.start + offset, bytes.size - offset}
                               : (struct go_bytes){0};
}

/* 0 beyond the end. */
static uint64_t number_at(struct go_bytes bytes, uint64_t offset, size_t size)
{
    uint64_t value = 0;
    bytes = bytes_from(bytes, offset);
    if (bytes.size >= size)
        memcpy(&value, bytes.start, size);
    return value;
}

static const char *text_at(struct go_bytes bytes, uint64_t offset)
{
    bytes = bytes_from(bytes, offset);
    return bytes.size && memchr(bytes.start, '\0', bytes.size) ? (const char *)bytes.start : NULL;
}

static struct go_bytes part_of(struct go_bytes table, uint64_t number)
{
    return bytes_from(table, number_at(table, HEADER_TABLES + 8 * number, 8));
}

bool go_table_parse(struct go_table *table, struct go_bytes bytes, uint64_t text)
{
    uint64_t magic = number_at(bytes, 0, 6), step = number_at(bytes, 6, 1);
    *table = (struct go_table){0};
    if (bytes.size < HEADER_SIZE || (magic != MAGIC_1_18 && magic != MAGIC_1_20) ||
        (step != 1 && step != 4) || number_at(bytes, 7, 1) != sizeof(uint64_t))
        return false;
    table->names = part_of(bytes, 0);
    table->units = part_of(bytes, 1);
    table->files = part_of(bytes, 2);
    table->values = part_of(bytes, 3);
    table->functions = part_of(bytes, 4);
    table->since_1_20 = magic == MAGIC_1_20;
    table->instruction_step = (unsigned)step;
    table->text = text ? text : number_at(bytes, HEADER_TEXT, 8);
    uint64_t count = number_at(bytes, HEADER_COUNT, 8);
    table->function_count = count < table->functions.size / 8 ? count : 0;
    return table->function_count;
}

static struct go_bytes bytes_at(const struct elf_view *view, uint64_t address)
{
    struct go_bytes bytes;
    bytes.start = elf_view_at(view, address, &bytes.size);
    return bytes;
}

/* The runtime's description of the module starts with pointers to the table and to its names. */
static bool parse_module(struct go_table *table, const struct elf_view *view,
                         struct go_bytes module)
{
    uint64_t header = number_at(module, 0, 8);
    if (number_at(module, MODULE_NAMES, 8) - header - HEADER_SIZE > 64 ||
        !go_table_parse(table, bytes_at(view, header), number_at(module, MODULE_TEXT, 8)))
        return false;
    table->function_data =
        bytes_at(view, number_at(module, MODULE_FUNCTION_DATA + (table->since_1_20 ? 16 : 0), 8));
    return true;
}

/* The table's own section is lost when a C linker merges it into another, so we go by the module.
 */
void go_table_find(struct go_table *table, const struct elf_view *view, Elf *elf)
{
    GElf_Shdr section;
    *table = (struct go_table){0};
    static const char *const homes[] = {".go.module", ".noptrdata"};
    for (size_t i = 0; i < COUNT_OF(homes); i++) {
        if (!elf_section_named(elf, homes[i], &section))
            continue;
        struct go_bytes data = bytes_at(view, section.sh_addr);
        for (size_t at = 0; at < MIN(data.size, section.sh_size); at += 8)
            if (parse_module(table, view, bytes_from(data, at)))
                return;
    }
    if (elf_section_named(elf, ".gopclntab", &section))
        go_table_parse(table, bytes_at(view, section.sh_addr), 0);
}

static uint32_t field(const struct go_table *table, const struct go_function *function,
                      uint64_t offset)
{
    return (uint32_t)number_at(table->functions, function->record + offset, 4);
}

static uint64_t flags_offset(const struct go_table *table)
{
    return RECORD_FLAGS + (table->since_1_20 ? 4 : 0);
}

bool go_function_at(const struct go_table *table, uint64_t address, struct go_function *function)
{
    /* Pairs of a start and a record. One more start marks the end of the last function. */
    size_t low = 0;
    for (size_t high = table->function_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (table->text + number_at(table->functions, 8 * middle, 4) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return false;
    function->range = (struct range){table->text + number_at(table->functions, 8 * low - 8, 4),
                                     table->text + number_at(table->functions, 8 * low, 4)};
    function->record = number_at(table->functions, 8 * low - 4, 4);
    function->name = text_at(table->names, field(table, function, RECORD_NAME));
    function->switches_stack = field(table, function, flags_offset(table)) & WRITES_SP;
    return function->name && range_has(function->range, address);
}

static uint32_t take_varint(struct go_bytes *bytes)
{
    uint32_t value = 0;
    for (unsigned shift = 0; shift < 32 && bytes->size; shift += 7) {
        unsigned char byte = *bytes->start;
        *bytes = bytes_from(*bytes, 1);
        value |= (uint32_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return value;
}

/* A run of pairs: a change of the value in zigzag form, and for how many instructions it holds. */
static int32_t value_at(const struct go_table *table, const struct go_function *function,
                        uint64_t field_offset, uint64_t address)
{
    uint32_t offset = field(table, function, field_offset), value = UINT32_MAX;
    struct go_bytes bytes = bytes_from(table->values, offset);
    for (uint64_t end = function->range.start; offset && bytes.size;) {
        uint32_t change = take_varint(&bytes);
        if (!change && end != function->range.start)
            break;
        value += change & 1 ? ~(change >> 1) : change >> 1;
        end += (uint64_t)take_varint(&bytes) * table->instruction_step;
        if (address < end)
            return (int32_t)value;
    }
    return -1;
}

int32_t go_frame_size(const struct go_table *table, const struct go_function *function,
                      uint64_t address)
{
    return value_at(table, function, RECORD_FRAME_SIZES, address);
}

static struct source_place place_at(const struct go_table *table,
                                    const struct go_function *function, uint64_t address)
{
    int32_t file = value_at(table, function, RECORD_FILES, address);
    int32_t line = value_at(table, function, RECORD_LINES, address);
    if (file < 0 || line < 0)
        return (struct source_place){function->name, NULL, 0};
    uint64_t index = (uint64_t)field(table, function, RECORD_UNIT) + (uint64_t)file;
    return (struct source_place){
        function->name, text_at(table->files, number_at(table->units, 4 * index, 4)), line};
}

/* The runtime's record of the inlined call that holds the address, or nothing. */
static struct go_bytes inlined_call(const struct go_table *table,
                                    const struct go_function *function, uint64_t address)
{
    uint64_t tables = flags_offset(table) + 4, count = field(table, function, RECORD_TABLE_COUNT);
    uint32_t data_count = field(table, function, flags_offset(table)) >> 24;
    if (count <= INLINE_INDEX_TABLE || data_count <= INLINE_TREE_DATA)
        return (struct go_bytes){0};
    int32_t index = value_at(table, function, tables + 4 * (uint64_t)INLINE_INDEX_TABLE, address);
    uint64_t tree = field(table, function, tables + 4 * (count + INLINE_TREE_DATA));
    if (index < 0)
        return (struct go_bytes){0};
    return bytes_from(table->function_data, tree + (uint64_t)index * (table->since_1_20 ? 16 : 20));
}

size_t go_places(const struct go_table *table, const struct go_function *function, uint64_t address,
                 struct source_place *places)
{
    size_t name_offset = table->since_1_20 ? 4 : 12; /* the place of the call follows the name */
    for (size_t count = 0;; count++) {
        places[count] = place_at(table, function, address);
        struct go_bytes call = inlined_call(table, function, address);
        const char *name =
            call.size ? text_at(table->names, number_at(call, name_offset, 4)) : NULL;
        if (!name || count == MOST_INLINED - 1)
            return count + 1;
        places[count].symbol = name;
        address = function->range.start + number_at(call, name_offset + 4, 4);
    }
}
