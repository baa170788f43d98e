#include "process/image.h"

#include <limits.h>

enum { MOST_HEADERS = 64, MOST_DYNAMIC_ENTRIES = 4096, LONGEST_CHAIN = 4096, LONGEST_NAME = 4096 };
enum { VERSION_HIDDEN = 0x8000 };

static void widen(struct range *range, struct range part)
{
    if (range->start == range->end)
        *range = part;
    range->start = MIN(range->start, part.start);
    range->end = MAX(range->end, part.end);
}

static void take_segments(struct image *image, const Elf64_Phdr *segments, size_t count)
{
    size_t notes = 0;
    for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
        uint64_t start = image->bias + segment->p_vaddr;
        struct range range = {start, start + segment->p_memsz};
        if (segment->p_type == PT_LOAD)
            widen(&image->extent, range);
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            widen(&image->code, range);
        if (segment->p_type == PT_DYNAMIC)
            image->dynamic = range;
        if (segment->p_type == PT_GNU_EH_FRAME)
            image->unwind_index = start;
        if (segment->p_type == PT_NOTE && notes < COUNT_OF(image->notes))
            image->notes[notes++] = range;
        image->has_interpreter |= segment->p_type == PT_INTERP;
    }
}

/* Returns a count that stops before DT_NULL. The caller frees the entries. */
static size_t read_dynamic(const struct image *image, Elf64_Dyn **entries)
{
    size_t size =
        MIN(image->dynamic.end - image->dynamic.start, MOST_DYNAMIC_ENTRIES * sizeof **entries);
    *entries = malloc(size + 1);
    if (!*entries)
        return 0;
    size_t got = image->space->read_some(image->space, image->dynamic.start, *entries, size);
    size_t count = 0;
    while (count < got / sizeof **entries && (*entries)[count].d_tag != DT_NULL)
        count++;
    return count;
}

static void take_dynamic(struct image *image)
{
    AUTO_FREE Elf64_Dyn *entries = NULL;
    size_t count = read_dynamic(image, &entries);
    for (size_t i = 0; i < count; i++) {
        uint64_t value = entries[i].d_un.d_val;
        /* glibc relocates some of these in place; musl and the vDSO leave them all alone. */
        uint64_t address = range_has(image->extent, value) ? value : value + image->bias;
        switch (entries[i].d_tag) {
        case DT_STRTAB:
            image->strings = address;
            break;
        case DT_SYMTAB:
            image->symbols = address;
            break;
        case DT_GNU_HASH:
            image->gnu_hash = address;
            break;
        case DT_HASH:
            image->sysv_hash = address;
            break;
        case DT_VERSYM:
            image->versions = address;
            break;
        case DT_VERDEF:
            image->version_definitions = address;
            break;
        case DT_VERNEED:
            image->version_needs = address;
            break;
        case DT_DEBUG:
            image->debug = value;
            break;
        case DT_SONAME:
            image->soname = value;
            break;
        }
    }
}

bool image_open(struct image *image, const struct space *space, uint64_t header)
{
    *image = (struct image){.space = space};
    Elf64_Ehdr file;
    Elf64_Phdr segments[MOST_HEADERS];
    if (!space_read(space, header, &file, sizeof file) ||
        memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_ident[EI_CLASS] != ELFCLASS64 ||
        file.e_phnum > MOST_HEADERS ||
        !space_read(space, header + file.e_phoff, segments, file.e_phnum * sizeof *segments))
        return false;
    size_t first = 0;
    while (first < file.e_phnum && segments[first].p_type != PT_LOAD)
        first++;
    if (first == file.e_phnum)
        return false;
    image->bias = header - (segments[first].p_vaddr - segments[first].p_offset);
    take_segments(image, segments, file.e_phnum);
    take_dynamic(image);
    return true;
}

static bool string_is(const struct image *image, uint64_t offset, const char *expected)
{
    char actual[LONGEST_NAME];
    size_t size = strlen(expected) + 1;
    return size <= sizeof actual &&
           space_read(image->space, image->strings + offset, actual, size) &&
           memcmp(actual, expected, size) == 0;
}

static bool version_is(const struct image *image, unsigned index, const char *expected)
{
    uint64_t at = image->version_definitions;
    for (int i = 0; at && i < LONGEST_CHAIN / 16; i++) {
        Elf64_Verdef definition;
        Elf64_Verdaux name;
        if (!space_read(image->space, at, &definition, sizeof definition))
            return false;
        if (definition.vd_ndx == index)
            return space_read(image->space, at + definition.vd_aux, &name, sizeof name) &&
                   string_is(image, name.vda_name, expected);
        at = definition.vd_next ? at + definition.vd_next : 0;
    }
    return false;
}

struct query {
    const char *name, *version;
    struct symbol *result;
};

static bool try_symbol(const struct image *image, uint64_t index, const struct query *query)
{
    Elf64_Sym entry;
    /* An undefined symbol may have a value: the PLT entry of a program that is not PIE. */
    if (!space_read(image->space, image->symbols + index * sizeof entry, &entry, sizeof entry) ||
        entry.st_shndx == SHN_UNDEF || ELF64_ST_BIND(entry.st_info) == STB_LOCAL ||
        !string_is(image, entry.st_name, query->name))
        return false;
    uint16_t version = 0;
    if (image->versions &&
        !space_read(image->space, image->versions + index * 2, &version, sizeof version))
        return false;
    if (query->version ? !version_is(image, version & ~VERSION_HIDDEN, query->version)
                       : version & VERSION_HIDDEN)
        return false;
    *query->result =
        (struct symbol){image->bias + entry.st_value, entry.st_size, ELF64_ST_TYPE(entry.st_info)};
    return true;
}

static bool read_word(const struct image *image, uint64_t table, uint64_t index, uint32_t *word)
{
    return space_read(image->space, table + index * sizeof *word, word, sizeof *word);
}

static bool find_by_gnu_hash(const struct image *image, const struct query *query)
{
    struct {
        uint32_t buckets, first_symbol, bloom_words, bloom_shift;
    } table;
    if (!space_read(image->space, image->gnu_hash, &table, sizeof table) || !table.buckets)
        return false;
    uint32_t hash = 5381, index, link;
    for (const char *c = query->name; *c; c++)
        hash = hash * 33 + (unsigned char)*c;
    uint64_t buckets = image->gnu_hash + sizeof table + table.bloom_words * UINT64_C(8);
    uint64_t chains = buckets + table.buckets * UINT64_C(4);
    if (!read_word(image, buckets, hash % table.buckets, &index) || !index)
        return false;
    for (int step = 0; step < LONGEST_CHAIN; step++, index++) {
        if (!read_word(image, chains, index - table.first_symbol, &link))
            return false;
        if ((link | 1) == (hash | 1) && try_symbol(image, index, query))
            return true;
        if (link & 1)
            return false;
    }
    return false;
}

static bool find_by_sysv_hash(const struct image *image, const struct query *query)
{
    uint32_t hash = 0, buckets, index;
    for (const char *c = query->name; *c; c++) {
        hash = (hash << 4) + (unsigned char)*c;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    if (!read_word(image, image->sysv_hash, 0, &buckets) || !buckets ||
        !read_word(image, image->sysv_hash, UINT64_C(2) + hash % buckets, &index))
        return false;
    for (int step = 0; index && step < LONGEST_CHAIN; step++) {
        if (try_symbol(image, index, query))
            return true;
        if (!read_word(image, image->sysv_hash, UINT64_C(2) + buckets + index, &index))
            return false;
    }
    return false;
}

bool image_find(const struct image *image, const char *name, const char *version,
                struct symbol *symbol)
{
    struct query query = {name, version, symbol};
    if (image->gnu_hash)
        return find_by_gnu_hash(image, &query);
    return image->sysv_hash && find_by_sysv_hash(image, &query);
}

struct range image_symbol_tables(const struct image *image)
{
    /*
     * Linkers put these tables side by side. Their sizes are unknown, so the range ends where the
     * last table starts.
     */
    const uint64_t starts[] = {image->gnu_hash, image->symbols, image->strings, image->versions,
                               image->version_definitions};
    struct range tables = {0};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (starts[i])
            widen(&tables, (struct range){starts[i], starts[i] + 1});
    return tables;
}

bool image_dynamic_string(const struct image *image, int64_t tag, size_t index, char *buffer,
                          size_t size)
{
    AUTO_FREE Elf64_Dyn *entries = NULL;
    size_t count = read_dynamic(image, &entries);
    for (size_t i = 0; i < count; i++)
        if (entries[i].d_tag == tag && index-- == 0)
            return space_read_string(image->space, image->strings + entries[i].d_un.d_val, buffer,
                                     size);
    return false;
}

bool image_has_soname(const struct image *image, const char *name)
{
    char soname[NAME_MAX + 1];
    return image->soname &&
           space_read_string(image->space, image->strings + image->soname, soname, sizeof soname) &&
           strcmp(soname, name) == 0;
}

static uint64_t build_hash_in(const struct space *space, struct range notes)
{
    unsigned char bytes[512];
    size_t size =
        space->read_some(space, notes.start, bytes, MIN(notes.end - notes.start, sizeof bytes));
    for (uint64_t at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
        Elf64_Nhdr note;
        memcpy(&note, bytes + at, sizeof note);
        uint64_t name = at + sizeof note, value = name + align_up(note.n_namesz, 4);
        at = value + align_up(note.n_descsz, 4);
        if (at <= size && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
            memcmp(bytes + name, "GNU", 4) == 0)
            return hash_bytes(HASH_SEED, bytes + value, note.n_descsz);
    }
    return 0;
}

uint64_t image_build_hash(const struct image *image)
{
    uint64_t hash = 0;
    for (size_t i = 0; !hash && i < COUNT_OF(image->notes) && image->notes[i].end; i++)
        hash = build_hash_in(image->space, image->notes[i]);
    return hash;
}
