/* Imports, exports and aliases, in a component or in a type. Each adds to the current scope. */
#ifndef VM_DECODE_COMPONENT_EXTERN_DEFINITIONS_H
#define VM_DECODE_COMPONENT_EXTERN_DEFINITIONS_H

#include "vm/decode/component/component_decoder.h"

void read_import(struct component_decoder *decoder);
void read_export(struct component_decoder *decoder);
/* In a type, where an export has no definition behind it. */
void read_export_declaration(struct component_decoder *decoder);
void read_alias(struct component_decoder *decoder);

/* What the imports and exports of the current scope add up to. */
const struct component_type *type_of_scope(struct component_decoder *decoder);

#endif
