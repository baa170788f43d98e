#include "stacks/demangle.h"

#include "base/table.h"

#include <libiberty/demangle.h>

/* libiberty's own limit is 1,024, which PyTorch's kernels exceed. Ours bounds its use of stack. */
enum { LONGEST_MANGLED = 4096, CXX_OPTIONS = DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT };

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
        if (cplus_demangle_v3_callback(symbol, CXX_OPTIONS, add_part, &cxx))
            return must_have(strdup(cxx.text));
    }
    return must_have(strdup(symbol));
}
