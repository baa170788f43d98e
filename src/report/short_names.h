/* C++ and Rust names, cut down to what tells them apart within one recording. */
#ifndef PERCH_REPORT_SHORT_NAMES_H
#define PERCH_REPORT_SHORT_NAMES_H

#include "base/table.h"
#include "recording/name_skeleton.h"

struct short_name {
    char *full, *text;
};

struct short_names {
    struct short_name *items;
    size_t count;
    struct table index;
};

/* Add all the names, then settle them. Different names then have different short ones. */
void short_names_add(struct short_names *names, const char *full);
void short_names_settle(struct short_names *names);

/* A name that was not added is its own short form. */
const char *short_names_find(const struct short_names *names, const char *full);
void short_names_free(struct short_names *names);

#endif
