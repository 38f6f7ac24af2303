/* The values of a component script, in the JSON that component_script.py makes of them. */
#ifndef TESTS_CONFORMANCE_COMPONENT_SCRIPT_VALUE_H
#define TESTS_CONFORMANCE_COMPONENT_SCRIPT_VALUE_H

#include <jansson.h>

#include "vm/component/wit_value.h"
#include "vm/module/wasm_component.h"

/* False if it is not of that type. The value lasts until script_values_free, and the JSON must. */
bool script_value_read(const struct component_type *type, const json_t *json,
                       struct wit_value *value);
void script_values_free(void);

/* Any NaN equals any other. */
bool script_values_equal(const struct component_type *type, const struct wit_value *first,
                         const struct wit_value *second);

#endif
