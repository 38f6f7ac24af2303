/*
 * WebAssembly has no goto, so Go, and any compiler with a state machine to emit, jumps like this:
 *
 *     loop $dispatch  block … block  local.get $state  br_table …  end
 *         …  i32.const 17  local.set $state  br $dispatch  …
 *
 * Such a `br` has a known destination, and can go straight there. It must then raise the counter
 * of the block that it skips, so that counts stay those of the code as written.
 */
#ifndef VM_FLOW_SHORTCUTS_H
#define VM_FLOW_SHORTCUTS_H

#include "vm/flow/outline.h"

/*
 * Sets `instruction.shortcut` of every `br`. A forward shortcut's label is rewritten. A backward
 * one still names the loop, which a translator may go through as usual. With `is_wanted` false, as
 * when instructions are probed, or without memory, none is a shortcut.
 */
void find_shortcuts(const struct wasm_module *wasm, struct wasm_step *steps, size_t count,
                    bool is_wanted);

static inline enum wasm_shortcut shortcut_of(const struct wasm_step *step)
{
    return step->instruction.opcode == OP_BR ? step->instruction.shortcut.kind : SHORTCUT_NONE;
}

#endif
