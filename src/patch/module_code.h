/* A module's code as its file has it. Addresses here are the file's. */
#ifndef PERCH_PATCH_MODULE_CODE_H
#define PERCH_PATCH_MODULE_CODE_H

#include "process/modules.h"
#include "stacks/dwarf_module.h"
#include "stacks/file_finder.h"

struct code_symbol {
    uint64_t start, size;
    const char *name; /* may end in "@VERSION" */
    unsigned char type;
    bool is_local;
};

struct module_code {
    const char *name; /* as a pattern's LIBRARY knows it */
    bool is_loader;
    uint64_t bias;
    struct elf_file *file;
    const struct elf_view *view;
    struct dwarf_module dwarf;
    struct code_symbol *symbols; /* functions and labels, by address */
    size_t symbol_count;
    struct code_symbol *fragments; /* those that is_fragment, by name */
    size_t fragment_count;
};

/* False if there is nothing to read. Otherwise the struct must not move until it is closed. */
bool module_code_open(struct module_code *code, struct file_finder *finder, const struct maps *maps,
                      const struct module *module);
void module_code_close(struct module_code *code);

const char *module_short_name(const struct module *module);

/* NULL if no symbol covers the address. */
const struct code_symbol *module_code_function_at(const struct module_code *code, uint64_t address);

/* By the symbols, or else by the unwind tables. Empty if neither knows the address. */
struct range module_code_extent_at(const struct module_code *code, uint64_t address);

bool module_code_is_code(const struct module_code *code, uint64_t address);

/* The name may end in a star. */
bool module_code_defines(const struct module_code *code, const char *name);

/* Whether this is a piece that a compiler has split off, which is jumped to and not called. */
bool is_fragment(const char *name);

/* The fragments that are named after this function, or after a namesake. They end at `*end`. */
const struct code_symbol *module_code_fragments(const struct module_code *code, const char *name,
                                                const struct code_symbol **end);

/* Where the caller's frame starts, throughout `range`: at a register plus an offset. */
struct frame_row {
    struct range range;
    unsigned base; /* its DWARF number; UINT_MAX if the rule is not of this form */
    int64_t offset;
    bool has_caller; /* the return address is just below that place */
};

bool module_code_frame_at(const struct module_code *code, uint64_t address, struct frame_row *row);

#endif
