/* The interpreter's functions that only pass a call on, and so say nothing in a stack. */
#ifndef PERCH_STACKS_PYTHON_MACHINERY_H
#define PERCH_STACKS_PYTHON_MACHINERY_H

#include <stdbool.h>

/* Takes a symbol of the file that has the interpreter, with any suffix such as ".cold". */
bool python_is_machinery(const char *symbol);

#endif
