/* The writer's half of a sample's way: from locations to the recording's frames. */
#ifndef PERCH_COLLECT_NAMING_H
#define PERCH_COLLECT_NAMING_H

#include "collect/collector.h"
#include "stacks/location.h"

struct naming *naming_new(void);
void naming_free(struct naming *naming);

/* Each location is named once, whatever its callers and its process. They come innermost first. */
void naming_add_stack(struct naming *naming, struct collector *collector, uint64_t key,
                      const struct location *const *locations, size_t count, bool truncated);
void naming_add_wait(struct naming *naming, struct collector *collector, uint64_t key,
                     const struct wait_reason *reason);

/* The recording's number for a stack or a wait that was added, or 0. */
int64_t naming_find(const struct naming *naming, uint64_t key);

#endif
