#include "stacks/unwind.h"

#include "base/wait.h"
#include "session/arch/arch.h"

#include <fcntl.h>

static pid_t next_thread(Dwfl *dwfl, void *unwinder, void **thread)
{
    (void)dwfl;
    if (*thread)
        return 0;
    *thread = unwinder;
    return 1;
}

static bool read_stack(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *value, void *context)
{
    (void)dwfl;
    struct unwinder *unwinder = context;
    const struct snapshot *snapshot = unwinder->snapshot;
    uint64_t offset = address - snapshot->registers[MACHINE_SP];
    if (offset >= snapshot->stack_size || snapshot->stack_size - offset < sizeof *value) {
        unwinder->ran_off_stack = true;
        return false;
    }
    memcpy(value, snapshot->stack + offset, sizeof *value);
    if (unwinder->read_count < COUNT_OF(unwinder->reads))
        unwinder->reads[unwinder->read_count++] = (struct stack_word){offset, *value};
    /* This elfutils knows nothing of signed return addresses. */
    *value &= MACHINE_ADDRESS_MASK;
    return true;
}

static bool set_registers(Dwfl_Thread *thread, void *context)
{
    Dwarf_Word registers[MACHINE_REGISTERS];
    for (size_t i = 0; i < MACHINE_REGISTERS; i++)
        registers[i] = ((struct unwinder *)context)->registers[i] & MACHINE_ADDRESS_MASK;
    dwfl_thread_state_register_pc(thread, registers[MACHINE_PC]);
    return dwfl_thread_state_registers(thread, 0, MACHINE_DWARF_REGISTERS, registers);
}

/* aarch64's has no unwind tables, and elfutils' guess from the frame pointer goes wrong there. */
static bool is_bare_vdso(struct unwinder *unwinder, uint64_t pc)
{
    const struct object *object = objects_at(&unwinder->objects, pc);
    return object && object->module && strcmp(object->library, "[vdso]") == 0 &&
           !dwfl_module_eh_cfi(object->module, &(Dwarf_Addr){0});
}

static int take_frame(Dwfl_Frame *frame, void *context)
{
    struct unwinder *unwinder = context;
    struct backtrace *result = unwinder->result;
    Dwarf_Addr pc;
    bool interrupted;
    if (result->count == DEEPEST_UNWIND || !dwfl_frame_pc(frame, &pc, NULL))
        return DWARF_CB_ABORT;
    for (size_t i = 0; i < unwinder->read_count; i++)
        if ((unwinder->reads[i].value & MACHINE_ADDRESS_MASK) == pc &&
            result->return_count < DEEPEST_UNWIND)
            result->returns[result->return_count++] = unwinder->reads[i];
    unwinder->read_count = 0;
    unwinder->ran_off_stack = false;
    /* The object must be known before the next step, which asking for `interrupted` may take. */
    const struct mapping *mapping = maps_find(&unwinder->objects.maps, pc);
    if (!objects_at(&unwinder->objects, pc) && result->count && (!mapping || !mapping->executable))
        return DWARF_CB_ABORT;
    unwinder->in_bare_vdso = is_bare_vdso(unwinder, pc);
    if (unwinder->in_bare_vdso)
        result->addresses[result->count++] = pc;
    if (unwinder->in_bare_vdso || !dwfl_frame_pc(frame, &pc, &interrupted))
        return DWARF_CB_ABORT;
    result->addresses[result->count++] = pc - !interrupted;
    return DWARF_CB_OK;
}

/* It only tells elfutils the architecture, which is ours too. */
static Elf *own_program(void)
{
    static Elf *elf;
    if (!elf && elf_version(EV_CURRENT) != EV_NONE)
        elf = elf_begin(open("/proc/self/exe", O_RDONLY | O_CLOEXEC), ELF_C_READ_MMAP, NULL);
    return elf;
}

static bool attach_state(struct unwinder *unwinder)
{
    static const Dwfl_Thread_Callbacks callbacks = {.next_thread = next_thread,
                                                    .memory_read = read_stack,
                                                    .set_initial_registers = set_registers};
    struct objects *objects = &unwinder->objects;
    if (!objects->dwfl)
        objects->dwfl = must_have(dwfl_begin(&objects->callbacks));
    if (unwinder->attached_generation != objects->generation &&
        !dwfl_attach_state(objects->dwfl, own_program(), objects->pid, &callbacks, unwinder))
        return false;
    unwinder->attached_generation = objects->generation;
    return true;
}

/* The signal's frame is the first above the handler's, where its return address was found. */
static bool leave_signal_frame(struct unwinder *unwinder)
{
    const struct snapshot *snapshot = unwinder->snapshot;
    const struct backtrace *result = unwinder->result;
    uint64_t at = unwinder->registers[MACHINE_SP] - snapshot->registers[MACHINE_SP];
    if (result->return_count)
        at = MAX(at, result->returns[result->return_count - 1].offset);
    for (; at < snapshot->stack_size && snapshot->stack_size - at >= ARCH_CONTEXT_SIZE; at += 8) {
        if (!arch_signal_context(snapshot->stack + at, &(struct user_regs_struct){0}))
            continue;
        ucontext_t context = {0};
        memcpy(&context, snapshot->stack + at, ARCH_CONTEXT_SIZE);
        machine_read_context(unwinder->registers, &context);
        return true;
    }
    return false;
}

/* Its functions have no frames and call nothing, so a return into it is that of a handler. */
static bool leave_vdso(struct unwinder *unwinder)
{
    uint64_t caller = machine_link(unwinder->registers);
    if (unwinder->result->count > unwinder->first_frame + 1 || is_bare_vdso(unwinder, caller))
        return leave_signal_frame(unwinder);
    unwinder->registers[MACHINE_PC] = caller - 1;
    return caller != 0;
}

static bool reach_root(struct unwinder *unwinder)
{
    memcpy(unwinder->registers, unwinder->snapshot->registers, sizeof unwinder->registers);
    do {
        unwinder->first_frame = unwinder->result->count;
        unwinder->in_bare_vdso = false;
        if (!attach_state(unwinder))
            return false;
        if (dwfl_getthread_frames(unwinder->objects.dwfl, 1, take_frame, unwinder) == 0)
            return !unwinder->ran_off_stack;
    } while (unwinder->in_bare_vdso && leave_vdso(unwinder));
    return false;
}

static void unwind_once(struct unwinder *unwinder, struct backtrace *result)
{
    result->count = result->return_count = unwinder->read_count = 0;
    result->truncated = !reach_root(unwinder);
    if (!result->count)
        result->addresses[result->count++] = unwinder->snapshot->registers[MACHINE_PC];
}

void unwind(struct unwinder *unwinder, const struct snapshot *snapshot, struct backtrace *result)
{
    unwinder->snapshot = snapshot;
    unwinder->result = result;
    unwind_once(unwinder, result);
    /* The stack may run through a library that was loaded after the maps were read. */
    uint64_t read_at = unwinder->objects.maps_read_at;
    if (result->truncated || !maps_find(&unwinder->objects.maps, result->addresses[0]))
        objects_refresh(&unwinder->objects, 10 * MILLISECOND);
    if (unwinder->objects.maps_read_at != read_at)
        unwind_once(unwinder, result);
}
