/* Keeps runs that go on together, such as the ranks of a job, from writing to the same file. */
#ifndef PERCH_CLI_OUTPUT_NAMES_H
#define PERCH_CLI_OUTPUT_NAMES_H

#include "cli/targets.h"

/* All zeroes is a valid, empty one. */
struct output_names {
    int *folders; /* their locks stand for the names */
    size_t folder_count;
    char **patterns;
    size_t pattern_count;
};

/* Where another run has an output's name, gives that output a numbered one in the arguments. */
void output_names_claim(struct output_names *names, const struct targets *targets);

/* The outputs in the arguments are not valid afterwards. */
void output_names_release(struct output_names *names);

#endif
