#include "collect/trace/catalog.h"
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct trace_stream stream;
    stream.catalog_size = (uint32_t)size;
    struct trace_view view = {&stream, .catalog = (char *)data, .catalog_limit = (uint32_t)size};
    error_discard(catalog_check(&view, 1, (const char *[]){"read*@libc", NULL}, ""));
    error_discard(catalog_check(&view, 1, NULL, ""));
    return 0;
}
