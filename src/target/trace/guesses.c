#include "target/trace/guesses.h"

#include "target/hooks/loader_calls.h"
#include "target/hooks/scope_epoch.h"

/* One for each stub. */
static struct guess {
    void **slot; /* NULL if the stub is no guess */
    void *lazy_value;
    uint32_t number, settled;
} * _Atomic guesses;
static _Atomic uint32_t readers;

bool guesses_open(void)
{
    if (!guesses)
        guesses = system_map(NULL, TRACE_FUNCTIONS * sizeof *guesses);
    return guesses;
}

/* If a thread is still reading it, the table stays for the next attach. */
void guesses_close(void)
{
    struct guess *table = atomic_exchange(&guesses, NULL);
    if (readers)
        guesses = table;
    else
        system_unmap(table, TRACE_FUNCTIONS * sizeof *table);
}

void guesses_note(uint32_t stub, const struct import *import, uint32_t settled)
{
    guesses[stub] =
        (struct guess){import->slot->address, import->lazy_value, import->slot->number, settled};
}

/* Reading alone takes no memory. */
void guesses_forget(uint32_t stub)
{
    if (guesses[stub].slot)
        guesses[stub].slot = NULL;
}

static struct guess guess_of(uint32_t stub)
{
    readers++;
    const struct guess *table = guesses;
    struct guess guess = table ? table[stub] : (struct guess){0};
    readers--;
    return guess;
}

/* The loader overwrites the slot, and the agent sees that only at its next look. */
static struct trace_route leave_to_loader(struct guess guess)
{
    stream_raise_flag(offsetof(struct stream_head, called_unhooked));
    void *route[2];
    machine_lazy_route(route, guess.slot, guess.lazy_value, guess.number);
    return (struct trace_route){route[0], route[1]};
}

struct trace_route guesses_divert(uint32_t stub)
{
    struct guess guess = guess_of(stub);
    if (!guess.slot)
        return (struct trace_route){0};
    if (scope_epoch() != scope_epoch_checked)
        loader_await_refresh();
    /* The agent mends the slot before it calls an epoch checked, so this order is needed. */
    bool is_checked = scope_epoch() == scope_epoch_checked;
    void *hook = __atomic_load_n(guess.slot, __ATOMIC_SEQ_CST);
    void *settled = trace_stub(guess.settled);
    /* The agent would take a stub that has not been called for a guess. */
    if (is_checked)
        trace_called[guess.settled] = true;
    if (hook == trace_stub(stub) && is_checked &&
        __atomic_compare_exchange_n(guess.slot, &hook, settled, false, __ATOMIC_SEQ_CST,
                                    __ATOMIC_SEQ_CST))
        hook = settled;
    bool has_other_stub = hook != trace_stub(stub) && trace_stub_at(hook) < TRACE_FUNCTIONS;
    return has_other_stub ? (struct trace_route){hook, NULL} : leave_to_loader(guess);
}
