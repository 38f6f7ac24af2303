/*
 * Writes values in WAVE, the component model's text for them: `{id: 7, tags: ["a"], next: none}`.
 * https://github.com/bytecodealliance/wasm-tools/tree/main/crates/wasm-wave
 */
#ifndef VM_COMPONENT_WAVE_TEXT_H
#define VM_COMPONENT_WAVE_TEXT_H

#include <stdio.h>

#include "vm/component/wit_value.h"
#include "vm/module/wasm_component.h"

struct wave_writer {
    FILE *out;
    size_t room;              /* it stops soon after this many bytes */
    bool shows_bytes_as_text; /* a list<u8>, as a tracer wants it */
};

/* The text is printable. A handle is written as its number. */
void wave_write(struct wave_writer *writer, const struct component_type *type,
                const struct wit_value *value);

static inline bool wit_is_signed(const struct component_type *type)
{
    return type->kind == COMPONENT_S8 || type->kind == COMPONENT_S16 ||
           type->kind == COMPONENT_S32 || type->kind == COMPONENT_S64;
}

#endif
