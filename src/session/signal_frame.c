#include "session/signal_frame.h"

#include <ucontext.h>

static bool calls_sigreturn(const struct space *space, uint64_t pc)
{
    char code[16];
    size_t size = space->read_some(space, pc, code, sizeof code);
    for (const struct pattern *pattern = arch_restorer_patterns; pattern->length; pattern++)
        if (pattern->length <= size && memcmp(code, pattern->bytes, pattern->length) == 0)
            return true;
    return false;
}

bool signal_frame_read(const struct space *space, uint64_t pc, uint64_t sp,
                       struct signal_frame *frame)
{
    /* The stack is looked at first because it is cached, while each pc may cost a new read. */
    unsigned char context[ARCH_CONTEXT_SIZE];
    if (!space_read(space, sp + ARCH_CONTEXT_OFFSET, context, sizeof context) ||
        !arch_signal_context(context, &frame->interrupted) || !calls_sigreturn(space, pc))
        return false;
    stack_t alternate;
    memcpy(&alternate, context + offsetof(ucontext_t, uc_stack), sizeof alternate);
    frame->address = sp;
    frame->on_alternate_stack = sp - (uintptr_t)alternate.ss_sp < alternate.ss_size;
    return true;
}
