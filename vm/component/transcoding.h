/* Strings in the canonical ABI's three encodings. */
#ifndef VM_COMPONENT_TRANSCODING_H
#define VM_COMPONENT_TRANSCODING_H

#include "vm/component/instance_state.h"

/* Checks a string and leaves it in the guest, in a form that only the next two understand. */
tapvm_error *string_view(const struct call_side *side, uint32_t address, uint32_t length,
                         struct scratch *scratch, struct wit_value *string);

/* Turns a view into UTF-8 that ends with a NUL. */
tapvm_error *string_copy(struct scratch *scratch, struct wit_value *string);

/* Takes a view, or the host's UTF-8. */
tapvm_error *string_lower(const struct call_side *side, struct wit_value string, uint32_t *address,
                          uint32_t *length);

static inline bool is_scalar_value(uint64_t number)
{
    return number < 0xd800 || (number >= 0xe000 && number < 0x110000);
}

/* Returns how many bytes it wrote, which is at most four. */
size_t utf8_encode(uint32_t character, uint8_t *to);

#endif
