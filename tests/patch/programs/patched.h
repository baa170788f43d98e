#ifndef PATCHED_H
#define PATCHED_H

#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), abort()))

#ifdef __cplusplus
extern "C" {
#endif

/* functions.cpp: what compilers make. Each calls its functions once, and checks the results. */
void use_compiled(long seed);
void use_exceptions(long seed);
long throws_if_odd(long value);

/* awkward.S: what only assembly can pin down. */
int registers_survive(void);
long starts_with_load(long), starts_with_branch(long), starts_with_jump(long), starts_slowly(long);
long starts_with_call(long), starts_with_call_through(long), starts_with_mark(long);
long loops_to_entry(long), branched_into(long), branches_in(long), has_cold_part(long);
long switches_to_entry(long), has_label_table(long), too_short(long), without_tables(long);
long leaves_red_zone(long), at_page_end(long), makes_system_call(void);
long calls_early(long value, long (*function)(long));
void *reads_return_address(void), *jumps_to_reader(void);
long faults_at_once(const long *address);
void run_without_caller(void *stack_top, void **saved_sp);

#ifdef __cplusplus
}
#endif

#endif
