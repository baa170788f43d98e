#include "process/image_imports.h"

enum { MOST_SYMBOLS = 1 << 20, MOST_VERSIONS = 64 };

/*
 * The second word of either hash table bounds the undefined symbols: GNU's gives the first symbol
 * that is hashed, and the older kind gives the number of all.
 */
static uint64_t end_of_imports(const struct image *image)
{
    uint64_t table = image->gnu_hash ? image->gnu_hash : image->sysv_hash;
    uint32_t end;
    return table && space_read(image->space, table + sizeof end, &end, sizeof end)
               ? MIN(end, MOST_SYMBOLS)
               : 0;
}

/* Looks through the versions that are needed of one file. Returns the offset of a name, or 0. */
static uint32_t version_name_in(const struct image *image, uint64_t at, unsigned index)
{
    Elf64_Vernaux version;
    for (int i = 0; i < MOST_VERSIONS && space_read(image->space, at, &version, sizeof version);
         i++, at += version.vna_next) {
        if (version.vna_other == index)
            return version.vna_name;
        if (!version.vna_next)
            break;
    }
    return 0;
}

static uint32_t version_name(const struct image *image, uint64_t symbol)
{
    uint16_t index;
    if (!image->versions || !image->version_needs ||
        !space_read(image->space, image->versions + symbol * sizeof index, &index, sizeof index))
        return 0;
    Elf64_Verneed file;
    uint64_t at = image->version_needs;
    for (int i = 0; i < MOST_VERSIONS && space_read(image->space, at, &file, sizeof file);
         i++, at += file.vn_next) {
        uint32_t name = version_name_in(image, at + file.vn_aux, index);
        if (name || !file.vn_next)
            return name;
    }
    return 0;
}

bool image_next_import(const struct image *image, struct image_import *import)
{
    const struct space *space = image->space;
    for (uint64_t end = end_of_imports(image); import->next < end;) {
        uint64_t index = import->next++;
        Elf64_Sym entry;
        if (!space_read(space, image->symbols + index * sizeof entry, &entry, sizeof entry))
            return false;
        if (entry.st_shndx != SHN_UNDEF || ELF64_ST_BIND(entry.st_info) != STB_GLOBAL ||
            !space_read_string(space, image->strings + entry.st_name, import->name,
                               sizeof import->name))
            continue;
        uint32_t version = version_name(image, index);
        import->version[0] = '\0';
        if (version)
            space_read_string(space, image->strings + version, import->version,
                              sizeof import->version);
        return true;
    }
    return false;
}

bool image_satisfies(const struct image *image, const struct image_import *import)
{
    struct symbol symbol;
    bool by_version = *import->version && image->version_definitions;
    return image_find(image, import->name, by_version ? import->version : NULL, &symbol);
}
