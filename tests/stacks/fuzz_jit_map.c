#include "fuzz/fuzz.h"
#include "stacks/perf_map.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct perf_map map = {0};
    AUTO_FREE char *text = strndup((const char *)data, size);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        perf_map_add_line(&map, line, map.current.count);
    for (size_t i = 0; i < map.current.count; i++) {
        struct range range = map.current.items[i].range;
        if (range.start < range.end && !perf_map_find(&map, range.end - 1, i))
            abort();
    }
    perf_map_free(&map);
    return 0;
}
