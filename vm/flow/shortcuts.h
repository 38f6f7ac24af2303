/*
 * WebAssembly has no goto, so Go, and any compiler with a state machine to emit, jumps like this:
 *
 *     loop $dispatch  block … block  local.get $state  br_table …  end
 *         …  i32.const 17  local.set $state  br $dispatch  …
 *
 * Such a `br` has a known destination, and can go straight there (jump threading). It must then
 * raise the counter of the block that it skips, so that counts stay those of the code as written.
 */
#ifndef VM_FLOW_SHORTCUTS_H
#define VM_FLOW_SHORTCUTS_H

#include "vm/flow/graph.h"

/*
 * Makes the edges of those branches EDGE_THREADED. One that then goes forward gets its new label.
 * One that goes backward still names the loop, which a translator may go through as usual.
 * Reachability and `predecessor` stay those of the code as written.
 */
void find_shortcuts(struct flow_graph *graph);

#endif
