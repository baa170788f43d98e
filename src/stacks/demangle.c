#include "stacks/demangle.h"

#include "base/table.h"

#include <libiberty/demangle.h>

enum { LONGEST_MANGLED = 2048 };

struct demangled {
    char text[8 * KIB];
    size_t length;
};

static void add_part(const char *part, size_t length, void *context)
{
    struct demangled *name = context;
    length = MIN(length, sizeof name->text - 1 - name->length);
    memcpy(name->text + name->length, part, length);
    name->text[name->length += length] = '\0';
}

char *demangle(const char *symbol)
{
    struct demangled rust = {.length = 0}, cxx = {.length = 0};
    if (*symbol == '_' && strlen(symbol) <= LONGEST_MANGLED) {
        if (rust_demangle_callback(symbol, 0, add_part, &rust))
            return must_have(strdup(rust.text));
        if (cplus_demangle_v3_callback(symbol, DMGL_PARAMS | DMGL_ANSI, add_part, &cxx))
            return must_have(strdup(cxx.text));
    }
    return must_have(strdup(symbol));
}
