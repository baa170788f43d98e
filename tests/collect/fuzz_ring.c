#include "collect/ring_reader.h"
#include "fuzz/fuzz.h"

static void take_record(void *sum, const struct record *record, const struct snapshot *snapshot)
{
    *(uint64_t *)sum =
        snapshot ? hash_bytes(record->amount, snapshot->stack, snapshot->stack_size) : 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { SIZE = 65536 };
    struct ring ring = {0};
    uint64_t sum;
    AUTO_FREE unsigned char *bytes = memset(must_have(aligned_alloc(SIZE, SIZE)), 0, SIZE);
    memcpy(bytes, data, MIN(size, SIZE));
    ring_read(&(struct ring_reader){&ring, bytes, .size = SIZE}, take_record, &sum);
    return 0;
}
