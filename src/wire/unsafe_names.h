/* Functions that are never traced, whether through an import or a patch. */
#ifndef PERCH_WIRE_UNSAFE_NAMES_H
#define PERCH_WIRE_UNSAFE_NAMES_H

/*
 * These return twice, switch stacks, go by their caller's address, or have their own convention.
 * OCaml's collector looks up every return address on the stack.
 */
#define UNSAFE_TO_WRAP                                                                             \
    "*setjmp", "*longjmp", "__longjmp_chk", "vfork", "__vfork", "clone", "__clone", "*getcontext", \
        "setcontext", "swapcontext", "__libc_dl*", "dl_iterate_phdr", "backtrace", "_Unwind_*",    \
        "__tls_get_addr", "mcount", "_mcount", "__fentry__", "__morestack*", "_dl_*",              \
        "__libc_start_main", "__arm_*", "_ITM_beginTransaction", "__sanitizer_cov_*", "__tsan_*",  \
        "__hwasan_*", "caml*"

#endif
