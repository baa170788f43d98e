/* The three formats of line table. */
#include "fuzz/fuzz.h"
#include "python/line_table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const int32_t first_lines[] = {1, INT32_MAX, INT32_MIN};
    for (unsigned minor = 9; minor <= 11; minor++)
        for (uint64_t offset = 1; offset; offset <<= 7)
            if (line_in_table(minor, data, size, first_lines[size % 3], offset - 1) < 0)
                abort();
    return 0;
}
