#include "collect/catalog.h"
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct trace_stream stream;
    stream.catalog_size = (uint32_t)MIN(size, sizeof stream.catalog);
    memcpy(stream.catalog, data, stream.catalog_size);
    error_discard(catalog_check(&stream, 1, (const char *[]){"read*@libc", NULL}, ""));
    error_discard(catalog_check(&stream, 1, NULL, ""));
    return 0;
}
