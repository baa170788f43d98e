/* A tool's ring, with its marks and lists of modules, as a hostile target might fill it. */
#include "collect/ring_reader.h"
#include "fuzz/fuzz.h"

static void take_record(void *sum, const struct record *record, uint64_t time,
                        struct raw_sample *sample)
{
    if (sample)
        *(uint64_t *)sum =
            hash_bytes(record->amount + time, sample->snapshot.stack, sample->snapshot.stack_size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { SIZE = 65536, NO_PROCESS = INT32_MAX };
    AUTO_FREE unsigned char *bytes = memset(must_have(aligned_alloc(SIZE, SIZE)), 0, SIZE);
    memcpy(bytes, data, MIN(size, SIZE));
    struct store *store = store_new();
    struct perch_attachment attachment = {.stream = bytes};
    /* No thread is ever found to belong to this pid, so nothing is posted. */
    struct collector collector = {.setup = &(struct collector_setup){0},
                                  .pid = NO_PROCESS,
                                  .attachment = &attachment,
                                  .stream = bytes,
                                  .closed_at = 1,
                                  .space = address_space_new(store, NO_PROCESS)};
    struct ring ring = {0};
    struct ring_reader reader;
    uint64_t sum;
    ring_reader_init(&reader, &collector, &ring, 0, SIZE);
    ring_read(&reader, take_record, &sum);
    ring_reader_free(&reader);
    table_free(&collector.threads[0].ids);
    address_space_free(collector.space);
    store_free(store);
    return 0;
}
