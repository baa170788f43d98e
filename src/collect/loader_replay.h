/*
 * Keeps an address space as it was at each sample of a tool's ring. The loader's list is known
 * only at the marks, so between two that differ, whatever may have been two things is unknown.
 */
#ifndef PERCH_COLLECT_LOADER_REPLAY_H
#define PERCH_COLLECT_LOADER_REPLAY_H

#include "collect/module_list.h"
#include "process/process.h"

enum replay_view {
    VIEW_LISTED,  /* the last list */
    VIEW_BETWEEN, /* what is certain between that and the next */
    VIEW_BLIND,   /* the next is not there yet, so only what cannot be unloaded */
};

struct loader_replay {
    struct address_space *space;
    const struct process *process;
    struct module_list listed, next;
    bool has_next;
    enum replay_view view;

    /* Of the sample at hand. */
    uint32_t opens;
    uint64_t time, last_sought;

    /* For code that the loader does not list. */
    struct maps maps;
    uint64_t maps_read_at;
    uint32_t opens_after_maps;
};

/* The mark that ends the present stretch of records has been found. False if it is corrupt. */
bool replay_expect(struct loader_replay *replay, const void *mark, size_t size);

/* That mark has been reached. */
void replay_arrive(struct loader_replay *replay);

/* Whether a sample with this count can be read in full, even before the next mark is known. */
bool replay_is_unchanged(const struct loader_replay *replay, uint32_t opens);

/* Sets the space up for a sample. `time` is one that it was taken by. */
void replay_prepare(struct loader_replay *replay, uint32_t opens, uint64_t time);

/* A raw_sample's find_code. */
bool replay_find_code(void *replay, uint64_t address);

void replay_free(struct loader_replay *replay);

/* Whether the address is in a module that came with the program. */
bool replay_is_permanent(const struct loader_replay *replay, uint64_t address);

#endif
