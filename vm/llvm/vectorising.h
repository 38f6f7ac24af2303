/* Makes a function with affine loops fit for LLVM's vectoriser, and for the widest vectors. */
#ifndef VM_LLVM_VECTORISING_H
#define VM_LLVM_VECTORISING_H

#include "vm/llvm/emit/emit.h"

/* Once the needless fences are gone. */
void vectorising_prepare(const struct ir_unit *unit);

#endif
