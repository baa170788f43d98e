/* The attacher's side of wire/nursery.h: a row for each forked child that has taken a slot. */
#ifndef PERCH_COLLECT_NURSERY_H
#define PERCH_COLLECT_NURSERY_H

#include "collect/collector.h"
#include "wire/nursery.h"

/* Those of a whole run. Only the loop's thread uses it. All zeroes is a valid, empty one. */
struct nurseries {
    struct nursery **items;
    size_t count;
    struct table children; /* the pids that have a slot */
};

/* How much to add to the collector's stream for a nursery with its `slot_size`. It may be 0. */
size_t nursery_size_for(const struct collector *collector, size_t stream_size);

/* Lets children in. The nursery keeps its origin from being freed, until they have all gone. */
void nursery_open(struct collector *origin);

/* These are steps of a collector_kind. */
enum response nurseries_consider(const struct collector_setup *setup,
                                 const struct relative *relative);
uint64_t nurseries_take(const struct collector_setup *setup);
void nurseries_close(const struct collector_setup *setup);
void nurseries_retire(const struct collector_setup *setup);

#define NURSERY_STEPS                                                                              \
    .consider = nurseries_consider, .take_offspring = nurseries_take,                              \
    .close_offspring = nurseries_close, .retire_offspring = nurseries_retire

#endif
