/* Reads the definitions that lift and lower functions, and the built-in functions of resources. */
#ifndef VM_DECODE_COMPONENT_CANON_DEFINITIONS_H
#define VM_DECODE_COMPONENT_CANON_DEFINITIONS_H

#include "vm/decode/component/component_decoder.h"

void read_canon_definition(struct component_decoder *decoder);

#endif
