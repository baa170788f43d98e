/* Where each version of CPython keeps what perch reads. */
#ifndef PERCH_STACKS_PYTHON_LAYOUTS_H
#define PERCH_STACKS_PYTHON_LAYOUTS_H

#include "wire/python_layout.h"

#include <stdbool.h>

enum { OLDEST_PYTHON = 8, NEWEST_PYTHON = 15, FIRST_FREE_THREADED = 13 };

/* False for a version that perch does not know. */
bool python_layout_of(unsigned minor, bool free_threaded, struct python_layout *layout);

#endif
