/* An ELF file that some process has mapped. We map it too, so it needs no descriptor and no path.
 */
#ifndef PERCH_STACKS_ELF_FILE_H
#define PERCH_STACKS_ELF_FILE_H

#include "process/space.h"

#include <gelf.h>
#include <sys/stat.h>

/* libelf is not safe across threads, so the unwinder and the namer each have a view of their own.
 */
struct elf_view {
    struct space space; /* reads by the addresses that the file was linked for */
    const struct elf_file *file;
    unsigned char *bytes; /* NULL if the file could not be opened */
};

struct elf_file {
    char *path;       /* as the target knows it */
    const char *name; /* the end of the path */
    const char *root; /* what to put before the path to reach the target's files */
    struct stat status;
    size_t size;
    uint64_t head_hash;
    Elf64_Phdr *segments;
    size_t segment_count;
    struct range extent; /* of the loaded segments */
    uint64_t entry;
    bool has_fixed_address;
    char build_id[2 * 64 + 1]; /* in hexadecimal */
    bool is_own_tool;
    /* A copy from a process's memory has no sections, and was relocated by `copy_bias`. */
    bool is_copy;
    uint64_t copy_bias;
    struct elf_view unwinding, naming;
    struct store *store;
    struct unwind_tables *tables; /* the unwinder's, once it needs them */
};

/* NULL unless `fd` is a 64-bit ELF file with something to load. Leaves `fd` open. */
struct elf_file *elf_file_new(int fd, const char *path, const char *root);

/* Stands for a file that is out of reach, so that its code at least has the library's name. */
struct elf_file *elf_file_new_missing(const char *path);
void elf_file_free(struct elf_file *file);

/* The first segment of this type. A PT_LOAD must also hold `address` in the file. */
const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type, uint64_t address);

bool elf_file_has_build_id(const struct elf_file *file, const unsigned char *id, size_t size);

/*
 * False once the file has been overwritten in place, as `cp` does to an unloaded plugin. Reading
 * it then would give another's names, or SIGBUS.
 */
bool elf_view_is_intact(const struct elf_view *view);

/* The bytes from `address` to the end of its segment, or NULL. */
const unsigned char *elf_view_at(const struct elf_view *view, uint64_t address, size_t *size);

/* The caller ends it. NULL if the file is missing. */
Elf *elf_view_open(const struct elf_view *view);

/* Pages that were read count as our memory. This gives them back, and they stay readable. */
void elf_view_release(const struct elf_view *view);

Elf_Scn *elf_section_named(Elf *elf, const char *name, GElf_Shdr *header);

/* The target chooses paths, so nothing but a regular file is really opened. -1 otherwise. */
int open_regular_file(const char *path, struct stat *status);

#endif
