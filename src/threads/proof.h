/*
 * The kernel shows only sp and pc of a blocked thread. Its frame pointer or link register may still
 * be needed, and a guess could follow a dead frame that was left on the stack. So a value is taken
 * only where the code proves it.
 */
#ifndef PERCH_THREADS_PROOF_H
#define PERCH_THREADS_PROOF_H

#include "base/table.h"
#include "stacks/unwinder.h"

struct proof {
    const struct space *memory;
    struct address_space *space;
    struct table *frame_sizes; /* what is known of each location, kept between proofs */
    struct thread_snapshot thread;
    struct native_stack *stack;
    bool ran_off_copy; /* a longer copy of the stack might prove more */

    /* The frame that lacks a register. */
    size_t depth;
    struct native_frame frame;
    struct range function;
};

/* Unwinds `proof->thread` into `proof->stack` as far as can be proved. */
void proof_unwind(struct proof *proof);

/* ---- For the processors ---- */

/* A word of the copy of the stack, without a signature. */
bool proof_read_slot(struct proof *proof, uint64_t address, uint64_t *word);

/* Sets a register, and unwinds again. */
void proof_suppose(struct proof *proof, unsigned number, uint64_t value);

/* The function around an address of the process, or an empty range. */
struct range proof_function_at(const struct proof *proof, uint64_t address);

/* Whether each frame from `depth` on is the very function that the next one called. */
bool proof_chain_holds(const struct proof *proof, size_t depth);

#endif
