/* A checked copy of a mark from a tool's ring, with the loader's list if it has one. */
#ifndef PERCH_COLLECT_MODULE_LIST_H
#define PERCH_COLLECT_MODULE_LIST_H

#include "stacks/address_space.h"
#include "wire/ring.h"

struct listed_object {
    struct loaded_object object;
    bool permanent;
    bool in_both; /* set by module_lists_compare */
};

struct module_list {
    struct mark mark;
    struct listed_object *items; /* in the loader's order */
    size_t count;
    unsigned char *bytes; /* that the items point into */
};

/* `record` is `size` bytes that the target may be changing. False if they make no sense. */
bool module_list_parse(struct module_list *list, const void *record, size_t size);
void module_list_free(struct module_list *list);

/* Marks the modules that are in both lists, and returns how many. */
size_t module_lists_compare(struct module_list *before, struct module_list *after);

#endif
