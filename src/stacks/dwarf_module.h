/* One file as libdwfl sees it, which finds its separate debug file or asks debuginfod for it. */
#ifndef PERCH_STACKS_DWARF_MODULE_H
#define PERCH_STACKS_DWARF_MODULE_H

#include "stacks/elf_file.h"

#include <elfutils/libdwfl.h>

struct dwarf_module {
    const struct elf_view *view;
    Dwfl *dwfl;
    Dwfl_Module *module; /* NULL if the file cannot be read */
    Elf *elf;
    uint64_t bias; /* libdwfl's addresses, less the file's */
    bool found_debug_file;
    Dwfl_Callbacks callbacks;
    char debug_folders[96], *debug_path;
};

/* The struct must not move afterwards. */
void dwarf_module_open(struct dwarf_module *module, const struct elf_view *view, bool may_download);
void dwarf_module_close(struct dwarf_module *module);

#endif
