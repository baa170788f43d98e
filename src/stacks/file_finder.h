/* Finds the file behind a process's code, which may be in a container, replaced or deleted. */
#ifndef PERCH_STACKS_FILE_FINDER_H
#define PERCH_STACKS_FILE_FINDER_H

#include "stacks/address_space.h"
#include "stacks/elf_file.h"

struct file_finder {
    struct store *store;
    pid_t pid;
    pid_t tid; /* a live thread: once the main one has exited, its /proc files lead nowhere */
    const char *root;
};

void file_finder_init(struct file_finder *finder, struct store *store, pid_t pid);

/* Each gives a file of the store, or NULL. */
struct elf_file *find_mapped_file(struct file_finder *finder, const struct mapping *mapping);
struct elf_file *find_loaded_file(struct file_finder *finder, const struct loaded_object *object);
struct elf_file *find_program_file(struct file_finder *finder);

/* Copies the object whose ELF header is at `header`. That has its unwind tables and exports. */
struct elf_file *copy_file_from_memory(struct file_finder *finder, const struct space *memory,
                                       uint64_t header, const char *path);

/* A stand-in that has only the name. */
struct elf_file *find_missing_file(struct file_finder *finder, const char *path);

/* Whether this is the file that the loader listed, as far as can be told. */
bool file_fits_object(const struct elf_file *file, const struct loaded_object *object);

#endif
