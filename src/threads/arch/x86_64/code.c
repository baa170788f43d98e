#include "threads/arch/code.h"

#include "threads/arch/x86_64/instruction.h"
#include "threads/proof.h"

enum { LONGEST_CALL = 7, LARGEST_FUNCTION = 1 << 20 };

const unsigned code_frame_pointer = 6, code_argument_registers[6] = {5, 4, 1, 10, 8, 9};

static uint64_t displaced(uint64_t end, const unsigned char *displacement)
{
    int32_t value;
    memcpy(&value, displacement, sizeof value);
    return end + (uint64_t)(int64_t)value;
}

/* An entry of the PLT is a jump through a slot, perhaps after endbr64 or with a bnd prefix. */
static uint64_t beyond_stub(const struct space *space, uint64_t address)
{
    unsigned char code[11] = {0};
    space->read_some(space, address, code, sizeof code);
    size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;
    at += code[at] == 0xf2;
    if (memcmp(code + at, "\xff\x25", 2) == 0)
        space_read(space, displaced(address + at + 6, code + at + 2), &address, sizeof address);
    return address;
}

struct call_site code_call_before(const struct space *space, uint64_t return_address)
{
    unsigned char code[LONGEST_CALL];
    const unsigned char *end = code + sizeof code;
    if (!space_read(space, return_address - sizeof code, code, sizeof code))
        return (struct call_site){NOT_A_CALL, 0};
    uint64_t operand = displaced(return_address, end - 4), target;
    if (end[-5] == 0xe8 && space_read(space, operand, &(char){0}, 1))
        return (struct call_site){DIRECT_CALL, beyond_stub(space, operand)};
    if (memcmp(end - 6, "\xff\x15", 2) == 0 && space_read(space, operand, &target, sizeof target))
        return (struct call_site){DIRECT_CALL, target};
    for (size_t length = 2; length <= sizeof code; length++) {
        struct instruction call;
        if (instruction_parse(end - length, length, &call) && call.length == length &&
            call.opcode == 0xff && call.extension == 2)
            return (struct call_site){INDIRECT_CALL, 0};
    }
    return (struct call_site){NOT_A_CALL, 0};
}

static int64_t measure_frame(const struct proof *proof)
{
    const struct location *location = proof->frame.location;
    struct range function = location_function(location);
    size_t size = function.end - function.start;
    if (size > LARGEST_FUNCTION)
        return -1;
    AUTO_FREE unsigned char *code = must_have(malloc(size + 1));
    if (location_read_code(location, function.start, code, size) != size)
        return -1;
    return frame_pointer_distance(code, size, location->address - function.start);
}

bool code_prove_register(struct proof *proof)
{
    if (proof->stack->needed_register != code_frame_pointer)
        return false;
    struct entry *known = table_add(proof->frame_sizes, proof->frame.location->id);
    if (!known->extra) {
        known->value = (uint64_t)measure_frame(proof);
        known->extra = true;
    }
    if ((int64_t)known->value < 0)
        return false;
    proof_suppose(proof, code_frame_pointer, proof->frame.sp + known->value);
    return true;
}
