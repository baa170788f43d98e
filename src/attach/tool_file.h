/* A tool's file, examined before the target is touched. */
#ifndef PERCH_ATTACH_TOOL_FILE_H
#define PERCH_ATTACH_TOOL_FILE_H

#include "process/target.h"

#include <limits.h>

struct tool_file {
    struct space space; /* the file as it would lie in memory */
    int fd;
    size_t size;
    char path[PATH_MAX]; /* absolute, if it comes from tool_file_open */
    Elf64_Phdr segments[64];
    size_t segment_count;
    struct image image;
    uint64_t identity; /* from its build ID, or else its contents */
};

/* PERCH_ERROR_NOT_FOUND if there is no such file. Close it also after an error. */
MUST_CHECK perch_error *tool_file_open(struct tool_file *tool, const char *path);

/* The same for a descriptor, which it takes over. This leaves the identity out. */
MUST_CHECK perch_error *tool_file_read(struct tool_file *tool, int fd, const char *path);
void tool_file_close(struct tool_file *tool);

bool tool_file_exports(const struct tool_file *tool, const char *name);

/* Whether it finds its dependencies by $ORIGIN, which a copy in memory has not got. */
bool tool_file_needs_its_folder(const struct tool_file *tool);

/* Whether its path leads to the same file for the target. */
bool tool_file_is_visible(const struct tool_file *tool, const struct target *target);

/* The module of the target that is this same build, or NULL. */
const struct module *tool_file_find_loaded(const struct tool_file *tool,
                                           const struct target *target);

/* Fails if loading it into the target is sure to go wrong. */
MUST_CHECK perch_error *tool_file_check(const struct tool_file *tool, const struct target *target);

MUST_CHECK perch_error *tool_file_copy(const struct tool_file *tool, void *buffer);

#endif
