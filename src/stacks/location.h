/* A place in code, whichever process ran it and whoever called it. */
#ifndef PERCH_STACKS_LOCATION_H
#define PERCH_STACKS_LOCATION_H

#include "base/util.h"

struct elf_file;
struct frame_rule;

/* There is one of each, so pointers can be compared. It lasts as long as its store. */
struct location {
    uint32_t id;           /* counts up from 1, without gaps, in the store */
    struct elf_file *file; /* NULL outside any ELF file */
    /* As the file was linked, which is what addr2line takes. A caller's lies inside its call. */
    uint64_t address;
    /* Without a file: what a JIT compiler calls the code, or NULL. It may still be set later. */
    const char *_Atomic jit_name;
    bool is_python;         /* then it is a `struct python_location` */
    bool is_whole_function; /* somewhere in the function around `address`: no line is known */
    /* The store's thread fills these in when it first needs them. */
    struct frame_rule *rule;
    char *symbol;
};

struct python_location {
    struct location location;
    char *name, *file;
    int line;
};

/* True of generated code that has no name yet. A JIT compiler may write its map at any time. */
static inline bool location_awaits_name(const struct location *location)
{
    return !location->file && location->address && !location->jit_name;
}

#endif
