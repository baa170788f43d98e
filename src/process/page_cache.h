/* Spares a parser that makes many small reads most of its system calls. */
#ifndef PERCH_PROCESS_PAGE_CACHE_H
#define PERCH_PROCESS_PAGE_CACHE_H

#include "process/space.h"

enum { CACHED_PAGE_SIZE = 4096, CACHED_PAGES = 13 };

struct page_cache {
    struct space space;
    const struct space *source;
    uint64_t addresses[CACHED_PAGES];
    unsigned char pages[CACHED_PAGES][CACHED_PAGE_SIZE];
};

/* Also empties a cache whose source has changed. */
void page_cache_init(struct page_cache *cache, const struct space *source);

#endif
