#include "fuzz/fuzz.h"
#include "report/short_names.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct short_names names = {0};
    AUTO_FREE char *text = must_have(strndup((const char *)data, size));
    for (char *rest = text; rest;)
        short_names_add(&names, strsep(&rest, "\n"));
    short_names_settle(&names);
    short_names_free(&names);
    return 0;
}
