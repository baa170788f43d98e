/* What the files of src/recording share. */
#ifndef PERCH_RECORDING_INTERNAL_H
#define PERCH_RECORDING_INTERNAL_H

#include "recording/writer.h"

/* ---- database.c ---- */

enum access {
    WRITE_ALONE,
    WRITE_SHARED,
    READ_SHARED,
    READ_UNLOCKED,
};

void db_connect(struct recording *recording, const char *path, const char *name,
                enum access access);
void db_disconnect(struct recording *recording);

/* Keeps SQLite's latest error, unless there is an earlier one. */
void db_note_failure(struct recording *recording);
void db_fail(struct recording *recording, perch_error *error);

/* Writes the header and the empty tables, in a transaction that is left open. */
void db_initialize(struct recording *recording, enum access access);

/* Whether the file system gives locks on this file. */
bool file_has_locks(int fd);

/* Returns 0 or an errno. */
int file_copy(int from, int to);

/* ---- sharing.c ---- */

void sharing_commit(struct recording *recording, bool last);
void sharing_free(struct sharing *sharing);

/* ---- names.c ---- */

/*
 * recording_stack's step, without its limit on size. The root's parent is 0. A `thrifty` frame
 * leaves out a file name that its function has.
 */
int64_t names_frame(struct recording *recording, int64_t parent, uint32_t place, bool thrifty);

/* The same, but it adds a row even if there is an equal one. */
int64_t names_new_frame(struct recording *recording, int64_t parent, uint32_t place, bool thrifty);

/* As recording_place, for one from another recording, whose `name` is demangled already. */
uint32_t names_place(struct recording *recording, const struct code_place *place, const char *name);
int64_t names_function(struct recording *recording, const struct code_place *place,
                       const char *name);

/* Each process and sample earns room for stacks, and each new row of totals uses some. */
void names_count_process(struct recording *recording);
void names_count_sample(struct recording *recording, bool new_row, bool live);

/* Whether stacks have been cut, to keep the file small. */
bool names_are_cut(const struct recording *recording);
void names_free(struct names *names);

/* ---- tallies.c ---- */

void tallies_flush(struct recording *recording);
void tallies_free(struct tallies *tallies);

/* ---- recount.c ---- */

/* Fills `calls` for the processes after `last_before`, from their events and calls in flight. */
void recount_calls(struct recording *recording, int64_t last_before);

#endif
