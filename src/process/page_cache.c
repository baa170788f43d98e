#include "process/page_cache.h"

#define NO_PAGE UINT64_MAX

static const unsigned char *fetch(struct page_cache *cache, uint64_t page)
{
    size_t slot = page / CACHED_PAGE_SIZE % CACHED_PAGES;
    if (cache->addresses[slot] != page) {
        bool whole = space_read(cache->source, page, cache->pages[slot], CACHED_PAGE_SIZE);
        cache->addresses[slot] = whole ? page : NO_PAGE;
    }
    return cache->addresses[slot] == page ? cache->pages[slot] : NULL;
}

static size_t read_some(const struct space *space, uint64_t address, void *buffer, size_t length)
{
    size_t done = 0;
    while (done < length) {
        size_t offset = (address + done) % CACHED_PAGE_SIZE;
        const unsigned char *page = fetch((struct page_cache *)space, address + done - offset);
        if (!page)
            break;
        size_t part = MIN(length - done, CACHED_PAGE_SIZE - offset);
        memcpy((char *)buffer + done, page + offset, part);
        done += part;
    }
    return done;
}

void page_cache_init(struct page_cache *cache, const struct space *source)
{
    cache->space.read_some = read_some;
    cache->source = source;
    for (size_t i = 0; i < CACHED_PAGES; i++)
        cache->addresses[i] = NO_PAGE;
}
