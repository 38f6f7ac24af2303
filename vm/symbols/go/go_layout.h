/* Works out which of a Go function's instructions belong to which of its places. */
#ifndef VM_SYMBOLS_GO_GO_LAYOUT_H
#define VM_SYMBOLS_GO_GO_LAYOUT_H

#include "vm/symbols/go/go_places.h"

/* Whether every function starts as Go's assembler would have started it. */
bool go_layout_fits(const struct go_program *program);

/* Fills in the offsets of places that have their positions. */
enum go_state go_layout_places(const struct go_program *program, uint32_t index,
                               struct go_places *places);

#endif
