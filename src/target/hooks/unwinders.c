#include "target/hooks/unwinders.h"

#include "target/hooks/dynamic.h"

/* A sanitizer's wrapper passes the call on. */
static bool has_own_list(const struct library *library)
{
    return (library_defines(library, "dl_iterate_phdr") ||
            library_defines(library, "_dl_find_object")) &&
           !library_is_glibc(library) && !library_is_loader(library) &&
           !library_defines(library, "__interceptor_dl_iterate_phdr");
}

/* Only LLVM's has the first function, in either spelling, and release 14 added the last. */
static bool is_llvm_before_14(const struct library *library)
{
    return (library_defines(library, "__unw_add_dynamic_fde") ||
            library_defines(library, "_unw_add_dynamic_fde")) &&
           !library_defines(library, "__unw_add_dynamic_eh_frame_section");
}

bool unwinders_may_miss_tool(void)
{
    return libraries_find(has_own_list);
}

bool unwinders_may_fail_at_thunk(void)
{
    return unwinders_may_miss_tool() || libraries_find(is_llvm_before_14);
}
