#include "fuzz/fuzz.h"
#include "stacks/go_table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct go_table table;
    struct go_function function;
    struct source_place places[MOST_INLINED];
    if (!go_table_parse(&table, (struct go_bytes){data, size}, 0x1000))
        return 0;
    table.function_data = table.values;
    for (uint64_t address = 0xff0; address < 0x1100; address += 5)
        if (go_function_at(&table, address, &function)) {
            go_frame_size(&table, &function, address);
            if (!*places[go_places(&table, &function, address, places) - 1].symbol !=
                !*function.name)
                abort();
        }
    return 0;
}
