/* Writes a component's types as WIT does. */
#ifndef VM_DECODE_COMPONENT_WIT_TEXT_H
#define VM_DECODE_COMPONENT_WIT_TEXT_H

#include <stdio.h>

#include "vm/module/wasm_component.h"

/* A value's or a function's type, as "func(n: u32) -> list<point>". Long ones end with "…". */
void wit_print_type(FILE *out, const struct component_type *type);
/* The same, but spelled out even if it has a name. */
void wit_print_definition(FILE *out, const struct component_type *type);

/* The imports and exports of a component's type, a line each. */
void wit_print_world(FILE *out, const struct component_type *type);

#endif
