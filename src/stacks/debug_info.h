/* Lines and inlined calls, from a file's DWARF. Each compilation unit is read once, when needed. */
#ifndef PERCH_STACKS_DEBUG_INFO_H
#define PERCH_STACKS_DEBUG_INFO_H

#include "stacks/dwarf_module.h"
#include "stacks/line_table.h"
#include "stacks/namer.h"
#include "stacks/range_index.h"

struct debug_info {
    const struct dwarf_module *module;
    Dwarf *dwarf;
    uint64_t bias; /* the file's addresses, less those of its DWARF */
    struct unit *units;
    size_t unit_count;
    struct range_index unit_ranges;
    struct line_reader line_reader;
    const char *trouble; /* why some of it cannot be read, or NULL */
};

void debug_info_open(struct debug_info *info, const struct dwarf_module *module);
void debug_info_close(struct debug_info *info);

/*
 * Fills up to MOST_INLINED places, innermost first, and returns how many: 0 if no unit has the
 * address. The last one's symbol may be NULL.
 */
size_t debug_info_places(struct debug_info *info, uint64_t address, struct source_place *places);

#endif
