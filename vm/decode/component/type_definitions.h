/* Reads the types of values, functions, resources, instances and components. */
#ifndef VM_DECODE_COMPONENT_TYPE_DEFINITIONS_H
#define VM_DECODE_COMPONENT_TYPE_DEFINITIONS_H

#include "vm/decode/component/component_decoder.h"

/* Adds one to the current scope. */
void read_type_definition(struct component_decoder *decoder);

/* An index, which must be a resource's. */
const struct component_type *read_resource_index(struct component_decoder *decoder);

#endif
