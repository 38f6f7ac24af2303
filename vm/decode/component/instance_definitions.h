/* Reads instances, which are made by instantiation or bundled from items. */
#ifndef VM_DECODE_COMPONENT_INSTANCE_DEFINITIONS_H
#define VM_DECODE_COMPONENT_INSTANCE_DEFINITIONS_H

#include "vm/decode/component/component_decoder.h"

void read_core_instance(struct component_decoder *decoder);
void read_instance(struct component_decoder *decoder);

/* Records an instance that has the list's members and entries, and gives it no index. */
struct space_entry record_bundle(struct component_decoder *decoder, const struct member_list *list);

#endif
