/* Every address that a guest gives passes through guest_range. */
#include "vm/component/guest_access.h"

#include <inttypes.h>

#include "probes/base/error.h"

tapvm_error *guest_range(const struct call_side *side, const char *what, uint32_t address,
                         uint64_t size, uint32_t alignment, uint8_t **bytes)
{
    size_t memory_size;
    uint8_t *memory = side_memory(side, &memory_size);
    if (address & (alignment - 1))
        return guest_trap("%s at 0x%x is not aligned to %u bytes", what, address, alignment);
    if (address + size > memory_size)
        return guest_trap("%s at 0x%x, of %" PRIu64 " bytes, is out of bounds", what, address,
                          size);
    *bytes = memory + address;
    return NULL;
}

tapvm_error *guest_sequence(const struct call_side *side, const char *what, uint32_t address,
                            uint64_t size, uint32_t alignment, struct scratch *scratch,
                            uint8_t **bytes)
{
    tapvm_error *error = guest_range(side, what, address, size, alignment, bytes);
    if (error)
        return error;
    if (size > MAX_SEQUENCE_BYTES)
        return guest_trap("%s is longer than %u bytes", what, MAX_SEQUENCE_BYTES);
    return scratch_charge(scratch, size) ? NULL : too_much_to_lift();
}

tapvm_error *too_much_to_lift(void)
{
    return guest_trap("the values of one call need more than %" PRIu64
                      " MiB and %d times the guest's memory",
                      SCRATCH_BASE_BYTES >> 20, SCRATCH_MEMORY_FACTOR);
}

tapvm_error *guest_reallocate(const struct call_side *side, struct guest_block *block,
                              uint32_t alignment, uint32_t size)
{
    const tapvm_value arguments[] = {{.type = TAPVM_I32, .i32 = (int32_t)block->address},
                                     {.type = TAPVM_I32, .i32 = (int32_t)block->size},
                                     {.type = TAPVM_I32, .i32 = (int32_t)alignment},
                                     {.type = TAPVM_I32, .i32 = (int32_t)size}};
    tapvm_value result;
    tapvm_error *error = guest_call_confined(side, side->options->realloc, arguments, &result);
    if (error)
        return error;
    block->address = (uint32_t)result.i32;
    block->size = size;
    return guest_range(side, "the block that realloc gave", block->address, size, alignment,
                       &block->bytes);
}

tapvm_error *guest_call(const struct call_side *side, uint32_t step, const tapvm_value *arguments,
                        tapvm_value *results)
{
    tapvm_callable *function = side->instance->made[step].item.function;
    const tapvm_signature *signature = tapvm_callable_signature(function);
    tapvm_error *error = tapvm_call(function, arguments, signature->parameter_count, results,
                                    signature->result_count);
    if (error && tapvm_error_kind_of(error) == TAPVM_ERROR_EXCEPTION)
        error_set_kind(error, TAPVM_ERROR_TRAP);
    return error;
}

tapvm_error *guest_call_confined(const struct call_side *side, uint32_t step,
                                 const tapvm_value *arguments, tapvm_value *results)
{
    struct inner_instance *inner = &side->instance->inner[side->inner];
    inner->is_confined = true;
    tapvm_error *error = guest_call(side, step, arguments, results);
    inner->is_confined = false;
    return error;
}
