/*
 * Where Go's runtime keeps its goroutines, in each release that we know. The names are those of
 * runtime/runtime2.go: a `g` is a goroutine, an `m` the one thread, and g0 the scheduler's stack.
 */
#ifndef VM_SYMBOLS_GO_GO_RUNTIME_H
#define VM_SYMBOLS_GO_GO_RUNTIME_H

#include "vm/symbols/go/go_program.h"

#define GO_SP_GLOBAL 0
#define GO_G_GLOBAL 2
#define GO_WORD_BYTES 8

/* GO_A_B is the offset of member B in an A. These are the same in all releases. */
#define GO_G_STACK_BOTTOM 0
#define GO_G_STACK_TOP 8
#define GO_G_STACK_GUARD 16
#define GO_G_M 48
#define GO_G_SAVED_SP 56
#define GO_G_SAVED_PC 64
#define GO_M_G0 0

struct go_offsets {
    uint32_t g_status, g_id, g_wait_reason, g_creator_pc, g_start_pc;
    uint32_t m_current_g;
};

/* NULL unless the module looks like a known release of Go. It seldom reads Go's tables. */
const struct go_offsets *go_offsets_of(const struct wasm_module *module);

struct go_runtime {
    const struct wasm_module *module;
    const struct go_program *program;
    const struct go_offsets *offsets;
    uint32_t resume_loops[2]; /* the functions that resume a goroutine, after _start or an export */
    uint64_t all_goroutines;  /* the address of the slice runtime.allgs; 0 if it was not found */
};

/* False where go_program_of gives NULL. It lasts as long as the module, and owns nothing. */
bool go_runtime_find(const struct wasm_module *module, struct go_runtime *runtime);

/* As a traceback's header words it, such as "chan receive". Static. NULL for a dead goroutine. */
const char *go_goroutine_state(const struct go_runtime *runtime, uint32_t status,
                               uint8_t wait_reason);

/* Whether a goroutine with this state and first function works for the runtime alone. */
bool go_is_system_goroutine(const struct go_runtime *runtime, uint64_t start_pc, const char *state);

#endif
