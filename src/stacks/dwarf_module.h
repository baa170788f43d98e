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
    bool met_special_file; /* where the latest search would have looked */
    Dwfl_Callbacks callbacks;
    char debug_folders[96], *debug_path;
};

/* The struct must not move afterwards. */
void dwarf_module_open(struct dwarf_module *module, const struct elf_view *view, bool may_download);
void dwarf_module_close(struct dwarf_module *module);

/*
 * libdw opens whatever has the name that it looks for, and at a FIFO would wait for good. This asks
 * about FOLDER/NAMESUFFIX, starting from where `path` lies. The folder and the name may be NULL.
 */
bool is_special_beside(const char *path, const char *folder, const char *name, const char *suffix);

#endif
