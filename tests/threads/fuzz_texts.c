/* The parsers of /proc's tables, and on x86-64 the reader of machine code. */
#include "threads/cause.h"

#ifdef __x86_64__
#include "threads/arch/x86_64/instruction.h"
#endif

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const protocols[] = {"tcp", "unix"};
    struct census census = {0};
    for (size_t i = 0; i < COUNT_OF(protocols); i++) {
        AUTO_FREE char *text = must_have(strndup((const char *)data, size));
        census_parse_sockets(&census, protocols[i], text);
    }
    census_free(&census);
    AUTO_FREE char *locks = must_have(strndup((const char *)data, size));
    file_lock_holder(locks, 12, 77);
#ifdef __x86_64__
    frame_pointer_distance(data, size, size / 2);
    frame_pointer_distance(data, size, size - 1);
#endif
    return 0;
}
