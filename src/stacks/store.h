/*
 * The ELF files and the locations of a whole run, which all its processes share.
 *
 * A store, its address spaces and the unwinder belong to one thread. A namer may run on another.
 */
#ifndef PERCH_STACKS_STORE_H
#define PERCH_STACKS_STORE_H

#include "stacks/location.h"

struct store;

struct store *store_new(void);

/* Free its address spaces and its namer first. */
void store_free(struct store *store);

/* The one location for code of which nothing is known. */
const struct location *store_unknown(struct store *store);

const struct location *store_python_location(struct store *store, const char *name,
                                             const char *file, int line);

/* For a frame of which the function is known, but not the place in it. */
const struct location *location_of_function(const struct location *location);

/* The rest serves the address spaces. */

const struct location *store_location(struct store *store, struct elf_file *file, uint64_t address);

/* Generated code is one location for each name, wherever it lies. */
const struct location *store_jit_location(struct store *store, const char *name);

/* A new location each time, for generated code that may get its name later. */
struct location *store_nameless_location(struct store *store, uint64_t address);

/* `identity` is any key other than 0. The store takes over a file that is added. */
struct elf_file *store_find_file(const struct store *store, uint64_t identity);
struct elf_file *store_add_file(struct store *store, uint64_t identity, struct elf_file *file);

/* What to put before a process's paths to reach its files, if possible even after it has gone. */
const char *store_root_of(struct store *store, pid_t pid);

#endif
