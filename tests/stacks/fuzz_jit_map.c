#include "fuzz/fuzz.h"
#include "stacks/jit_map.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct jit_map map = {0};
    AUTO_FREE char *line = strndup((const char *)data, size);
    jit_map_add_line(&map, line);
    jit_map_free(&map);
    return 0;
}
