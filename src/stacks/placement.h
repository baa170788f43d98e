/*
 * Works out which file's code a mapping holds, and at what bias. The mapping's offset and the
 * file's program headers nearly always tell. The loader's list decides the rest: code that was
 * moved to anonymous memory, a file that cannot be opened, and segments that share a page.
 */
#ifndef PERCH_STACKS_PLACEMENT_H
#define PERCH_STACKS_PLACEMENT_H

#include "stacks/file_finder.h"
#include "stacks/regions.h"

/* Fills empty regions with all that is executable now. False if the maps cannot be read. */
bool place_everything(struct regions *regions, struct file_finder *finder);

void place_mapping(struct regions *regions, struct file_finder *finder,
                   const struct mapping *mapping);
void place_object(struct regions *regions, struct file_finder *finder,
                  const struct loaded_object *object);

#endif
