/* Names the functions of the shims that toolchains put between a program and its imports. */
#ifndef VM_DECODE_COMPONENT_SHIM_NAMES_H
#define VM_DECODE_COMPONENT_SHIM_NAMES_H

#include "vm/module/wasm_component.h"

/* After its steps are planned, and before any other thread has it. False without memory. */
bool name_shim_functions(const struct wasm_component *component);

#endif
