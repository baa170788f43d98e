/* Between the files of host.c's program. */
#ifndef PERCH_TESTS_HOST_H
#define PERCH_TESTS_HOST_H

#include <setjmp.h>
#include <stddef.h>

int helper_step(int value);
void *helper_open(const char *path, int flags);
void *helper_open_later(const char *path, int flags);
void helper_jump(sigjmp_buf to);
void *helper_open_after(void (*pause)(void), const char *path);
void helper_unwind(int unused);
extern void *helper_sought;
extern int helper_has_found;
void *helper_new(size_t size);
extern void (*helper_release)(void *block);
void *helper_find_next(const char *name);

/* The program exports its symbols, but these are not for its plugins. */
#pragma GCC visibility push(hidden)

void expect(int holds, const char *what);
void *open_plugin(const char *path, int flags);
void close_plugin(const char *path);
void churn(long count);

/* host_first_calls.c */
void keep_ask(long number);
void ask_after_unseen_open(long count);
void ask_after_global_open(long count);
void ask_after_close(long count);
void ask_after_swap(long count);
void ask_under_loader_lock(long count);

/* host_forks.c */
void fork_in_handler(long count);
void become_child(long unused);
void become_raw_child(long unused);
void read_filled(long unused);
void map_in_children(long unused);
void fork_in_crowd(long count);

/* host_stacks.c */
void start_with_return_address(long address);
void start_at_very_top(long unused);
void unwind_from_handler(long unused);
void suspend_openers(long count);
void resume_first_opener(long unused);
void churn_below_guard(long unused);
void compute_in_guard(long milliseconds);

#pragma GCC visibility pop

#endif
