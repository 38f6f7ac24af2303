/* The operators on floats, and the conversions to and from them. */
#ifndef VM_ARCH_X86_64_BASELINE_FLOATS_H
#define VM_ARCH_X86_64_BASELINE_FLOATS_H

#include "vm/baseline/lowering_state.h"

/* False for any other instruction. */
bool lower_float(struct lowering *l);

#endif
