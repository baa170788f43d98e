/*
 * Which code lies where in one process. The caller replays loads and unloads in order of time,
 * between the samples, so that each address is read against the maps of its moment. Files are
 * opened here, so replay soon. Nothing fails: code that cannot be read stays unnamed.
 */
#ifndef PERCH_STACKS_ADDRESS_SPACE_H
#define PERCH_STACKS_ADDRESS_SPACE_H

#include "process/maps.h"
#include "stacks/store.h"

struct address_space;

/* An empty one. It holds no descriptor. After an exec, free it and make another. */
struct address_space *address_space_new(struct store *store, pid_t pid);
struct address_space *address_space_fork(const struct address_space *parent, pid_t child);

/* Reads the JIT map a last time. Locations outlast it. */
void address_space_free(struct address_space *space);

/* Replaces everything by what the process has now. Changes nothing, and fails, if it has gone. */
bool address_space_read(struct address_space *space);

/*
 * An executable mapping has appeared, as perf's MMAP2 record tells. Only the range, offset, inode
 * and path count. The path may be as perf gives it: "//anon", or with " (deleted)".
 */
void address_space_map(struct address_space *space, const struct mapping *mapping);

/* An entry of the loader's list, as dl_iterate_phdr gives it. */
struct loaded_object {
    const char *path; /* empty for the program; may be relative */
    uint64_t bias;
    struct range extent; /* of its PT_LOAD segments, in the process */
    /* Optional. It tells the file that was loaded from one that has taken its path since. */
    const unsigned char *build_id;
    size_t build_id_size;
};

/* Cheap for an object that is known already. */
void address_space_load(struct address_space *space, const struct loaded_object *object);

/* For an unload, or a time when it is not known what lay here. */
void address_space_forget(struct address_space *space, struct range range);

/* For a mapping that the maps showed already, and that is to be replayed at its own time. */
void address_space_take_back(struct address_space *space, const struct mapping *mapping);

/*
 * Reads what is new in the process's /tmp/perf-PID.map, if it has generated code. Call it after
 * each draining of samples and before unwinding them. `now_ns` is on the clock of their times.
 */
void address_space_poll_jit(struct address_space *space, uint64_t now_ns);

/* For a bare address, such as a function's. Never NULL. */
const struct location *address_space_locate(struct address_space *space, uint64_t address);

/* Advice for the recording's notes, if many of the stacks so far had nameless code, or NULL.
 */
const char *address_space_advice(const struct address_space *space);

#endif
