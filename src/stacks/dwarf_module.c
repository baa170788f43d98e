#include "stacks/dwarf_module.h"

#include "base/table.h"

#include <limits.h>
#include <stdio.h>

/* libdw looks for split and shared DWARF beside a file only if it is given a descriptor. */
static int reopen_for_neighbours(const struct elf_file *file, Elf *elf, const char *path)
{
    GElf_Shdr header;
    struct stat status;
    if (!elf_section_named(elf, ".debug_addr", &header) &&
        !elf_section_named(elf, ".gnu_debugaltlink", &header))
        return -1;
    int fd = open_regular_file(path, &status);
    if (fd >= 0 && status.st_ino == file->status.st_ino && status.st_dev == file->status.st_dev)
        return fd;
    close_variable(&fd);
    return -1;
}

static int give_elf(Dwfl_Module *unused, void **context, const char *name, Dwarf_Addr base,
                    char **path, Elf **elf)
{
    (void)unused, (void)name, (void)base;
    const struct elf_view *view = ((const struct dwarf_module *)*context)->view;
    if (asprintf(path, "%s%s", view->file->root, view->file->path) < 0)
        must_have(NULL);
    *elf = elf_view_open(view);
    int fd = reopen_for_neighbours(view->file, *elf, *path);
    if (fd >= 0) {
        elf_end(*elf);
        *elf = NULL;
    }
    return fd;
}

bool is_special_beside(const char *path, const char *folder, const char *name, const char *suffix)
{
    if (!name || !path)
        return false;
    folder = *name == '/' || !folder ? "" : folder;
    int base = *name == '/' || *folder == '/' ? 0 : (int)(file_name(path) - path);
    char whole[PATH_MAX];
    struct stat status;
    snprintf(whole, sizeof whole, "%.*s%s%s%s%s", base, path, folder, *folder ? "/" : "", name,
             suffix);
    return stat(whole, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

static bool may_search_beside(const char *path, const char *link)
{
    const char *name = link || !path ? link : file_name(path), *suffix = link ? "" : ".debug";
    return !is_special_beside(path, NULL, name, suffix) &&
           !is_special_beside(path, ".debug", name, suffix);
}

/* The standard search asks a debuginfod server only if DEBUGINFOD_URLS names one. */
static int find_debug_file(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
                           const char *path, const char *link, GElf_Word checksum, char **found)
{
    struct dwarf_module *self = *context;
    bool may_search = may_search_beside(path, link);
    int fd = (may_search ? dwfl_standard_find_debuginfo : dwfl_build_id_find_debuginfo)(
        module, context, name, base, path, link, checksum, found);
    self->found_debug_file |= fd >= 0;
    self->met_special_file = !may_search && fd < 0;
    return fd;
}

void dwarf_module_open(struct dwarf_module *module, const struct elf_view *view, bool may_download)
{
    const struct elf_file *file = view->file;
    *module = (struct dwarf_module){.view = view, .debug_path = module->debug_folders};
    snprintf(module->debug_folders, sizeof module->debug_folders,
             *file->root ? ":.debug:/usr/lib/debug:%s/usr/lib/debug" : ":.debug:/usr/lib/debug%s",
             file->root);
    module->callbacks = (Dwfl_Callbacks){.find_elf = give_elf,
                                         .find_debuginfo = find_debug_file,
                                         .debuginfo_path = &module->debug_path};
    const char *servers = getenv("DEBUGINFOD_URLS");
    if (!may_download && servers && *servers)
        module->callbacks.find_debuginfo = dwfl_build_id_find_debuginfo;
    if (!view->bytes)
        return;
    module->dwfl = must_have(dwfl_begin(&module->callbacks));
    uint64_t start = align_down(file->extent.start, page_size()) + file->copy_bias;
    Dwfl_Module *reported =
        dwfl_report_module(module->dwfl, file->name, start, file->extent.end + file->copy_bias);
    dwfl_report_end(module->dwfl, NULL, NULL);
    void **context;
    if (!dwfl_module_info(reported, &context, NULL, NULL, NULL, NULL, NULL, NULL))
        return;
    *context = module;
    module->elf = dwfl_module_getelf(reported, &module->bias);
    module->module = module->elf ? reported : NULL;
}

void dwarf_module_close(struct dwarf_module *module)
{
    dwfl_end(module->dwfl);
}
