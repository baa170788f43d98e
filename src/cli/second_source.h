/* A second kind of source, which joins a run only for the processes that turn out to need it. */
#ifndef PERCH_CLI_SECOND_SOURCE_H
#define PERCH_CLI_SECOND_SOURCE_H

#include "collect/collector.h"

struct second_source {
    const struct collector_kind *kind;
    void *settings;
    const struct pid_list *wanted; /* the first source adds to it, on the loop's thread */

    struct collector_setup setup;
    struct member **members; /* one for each wanted process so far */
    size_t count;
};

/* Starts it for the processes that are newly wanted. All of these accept NULL. */
void second_source_serve(struct second_source *second, struct run *run,
                         const struct collector_setup *first);

/* The setup for a member that is starting, on any thread. */
const struct collector_setup *second_source_setup(const struct member *member,
                                                  const struct collector_setup *first);

/* Whether a member that leaves is one of its own. Its failure is said, but fails nothing. */
bool second_source_lets_go(struct second_source *second, struct member *member);

/* Books its force and its pauses to the first source too, so that any part of a report owns up. */
void second_source_own_up(const struct second_source *second, struct recording *recording);

void second_source_free(struct second_source *second);

#endif
