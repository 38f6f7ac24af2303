/*
 * How a function that Go compiled begins (cmd/internal/obj/wasm). Its wasm parameter is the place
 * to resume at, so that entering it need not be a call:
 *
 *     global.get $sp  local.set 1
 *     block  loop  block … block  local.get 0  br_table …  end       unless it never resumes
 *     if (sp <= g.stackguard0 + margin)  call morestack  end         unless it needs no more stack
 *     …                                                              here a call truly begins
 *
 * morestack grows the stack or lets another goroutine run, and then enters the function anew.
 */
#ifndef VM_FLOW_GO_PROLOGUE_H
#define VM_FLOW_GO_PROLOGUE_H

#include "vm/module/wasm_module.h"

struct go_prologue {
    uint32_t call_offset;  /* of the instruction where a call truly begins */
    uint32_t first_resume; /* the lowest parameter that resumes an earlier call */
    uint32_t guard_margin;
    bool checks_stack;
};

/* All zero for a function that has another form, as a few of the runtime's do. */
struct go_prologue go_prologue_read(const struct wasm_module *module, uint32_t function);

#endif
