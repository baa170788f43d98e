#include "target/hooks/unwinders.h"

#include "target/hooks/dynamic.h"

/* A sanitizer's wrapper passes the call on. */
static bool has_own_list(const struct library *library)
{
    return (library_defines(library, "dl_iterate_phdr") ||
            library_defines(library, "_dl_find_object")) &&
           library->start != libraries.loader &&
           !library_defines(library, "gnu_get_libc_version") &&
           !library_defines(library, "__interceptor_dl_iterate_phdr");
}

bool unwinders_may_miss_tool(void)
{
    for (size_t i = 0; i < libraries.count; i++)
        if (libraries.items[i].present && has_own_list(&libraries.items[i]))
            return true;
    return false;
}
