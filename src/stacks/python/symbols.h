/* Looks for the interpreter's symbols: among the exported ones, or else in the program's file. */
#ifndef PERCH_STACKS_PYTHON_SYMBOLS_H
#define PERCH_STACKS_PYTHON_SYMBOLS_H

#include "process/modules.h"

#include <libelf.h>

#define PYTHON_EVALUATOR "_PyEval_EvalFrameDefault"

struct python_symbols {
    const struct modules *modules;
    const struct module *home; /* the one with the evaluator; NULL if there is none */
    bool has_some_python;      /* there are signs of one, even so */
    /* For a program that has the interpreter linked in, and does not export it. */
    Elf *elf;
    Elf_Data *table, *strings;
};

void python_symbols_open(struct python_symbols *symbols, pid_t tid, const struct modules *modules);
void python_symbols_close(struct python_symbols *symbols);

/* Empty if there is no such symbol. */
struct range python_symbol(const struct python_symbols *symbols, const char *name);

#endif
