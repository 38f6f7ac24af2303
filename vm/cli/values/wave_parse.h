/* Reads the arguments of --invoke for a component. */
#ifndef VM_CLI_VALUES_WAVE_PARSE_H
#define VM_CLI_VALUES_WAVE_PARSE_H

#include "vm/component/scratch.h"
#include "vm/component/wit_value.h"
#include "vm/module/wasm_component.h"

/*
 * A whole string or char is the word itself, and all else is WAVE. The type has no handles. The
 * value points into `text` and `scratch`.
 */
tapvm_error *wave_parse(const char *text, const struct component_type *type,
                        struct scratch *scratch, struct wit_value *value);

#endif
