#include "stacks/python/symbols.h"

#include <fcntl.h>
#include <stdio.h>

static void read_sections(struct python_symbols *symbols)
{
    size_t names;
    if (elf_getshdrstrndx(symbols->elf, &names) != 0)
        return;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(symbols->elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        const char *name = header ? elf_strptr(symbols->elf, names, header->sh_name) : NULL;
        symbols->has_some_python |= name && strcmp(name, ".PyRuntime") == 0;
        if (!header || header->sh_type != SHT_SYMTAB)
            continue;
        Elf_Data *strings = elf_getdata(elf_getscn(symbols->elf, header->sh_link), NULL);
        /* Most programs have no Python, and this is the quickest way to tell. */
        if (strings && strings->d_buf &&
            memmem(strings->d_buf, strings->d_size, PYTHON_EVALUATOR, sizeof PYTHON_EVALUATOR)) {
            symbols->strings = strings;
            symbols->table = elf_getdata(section, NULL);
        }
    }
}

static void open_program(struct python_symbols *symbols, pid_t tid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/exe", tid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    elf_version(EV_CURRENT);
    if (fd >= 0 && (symbols->elf = elf_begin(fd, ELF_C_READ_MMAP, NULL)))
        read_sections(symbols);
}

static struct range find_in_program(const struct python_symbols *symbols, const char *name)
{
    const Elf64_Sym *table = symbols->table->d_buf;
    const Elf_Data *strings = symbols->strings;
    size_t size = strlen(name) + 1;
    for (size_t i = 0; table && i < symbols->table->d_size / sizeof *table; i++) {
        if (table[i].st_shndx != SHN_UNDEF && table[i].st_name + size <= strings->d_size &&
            memcmp((const char *)strings->d_buf + table[i].st_name, name, size) == 0) {
            uint64_t start = symbols->modules->items[0].image.bias + table[i].st_value;
            return (struct range){start, start + table[i].st_size};
        }
    }
    return (struct range){0};
}

struct range python_symbol(const struct python_symbols *symbols, const char *name)
{
    if (symbols->table)
        return find_in_program(symbols, name);
    /* The program comes first, as it may have taken a copy of a library's variable. */
    struct symbol symbol;
    if (!image_find(&symbols->modules->items[0].image, name, NULL, &symbol) &&
        !(symbols->home && image_find(&symbols->home->image, name, NULL, &symbol)))
        return (struct range){0};
    return (struct range){symbol.address, symbol.address + symbol.size};
}

void python_symbols_open(struct python_symbols *symbols, pid_t tid, const struct modules *modules)
{
    struct symbol symbol;
    *symbols = (struct python_symbols){.modules = modules,
                                       .home = modules_find(modules, PYTHON_EVALUATOR, &symbol)};
    if (!symbols->home && modules->count) {
        open_program(symbols, tid);
        if (symbols->table && python_symbol(symbols, PYTHON_EVALUATOR).start)
            symbols->home = modules->items;
    }
    /* Python 2 has the first of these, and PyPy the second. */
    symbols->has_some_python |= symbols->home ||
                                modules_find(modules, "PyEval_EvalFrameEx", &symbol) ||
                                modules_find(modules, "PyPyEval_EvalCode", &symbol);
}

void python_symbols_close(struct python_symbols *symbols)
{
    elf_end(symbols->elf);
}
