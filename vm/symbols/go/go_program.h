/*
 * What a Go program's own tables say about its code. They are read from the module's data segments
 * at first use, from any thread, and need no instance.
 *
 *     a Go pc:   | 0x1000 + the function's index, not counting imports | 16 bits: place within it |
 *
 * The place is no byte offset. It rises by one at each call, basic block and inlined call.
 */
#ifndef VM_SYMBOLS_GO_GO_PROGRAM_H
#define VM_SYMBOLS_GO_GO_PROGRAM_H

#include "vm/module/wasm_module.h"

#define GO_OLDEST_RELEASE 24 /* Go 1.24 */
#define GO_NEWEST_RELEASE 26
#define GO_PLACE_BITS 16
#define GO_FIRST_TABLE_SLOT 0x1000
#define GO_NO_FUNCTION UINT32_MAX
#define GO_MAX_INLINING 128 /* frames at one pc */

/* The functions that Go's runtime treats specially: abi.FuncID, as its newest release counts. */
enum go_role {
    GO_NORMAL,
    GO_ABORT,
    GO_ASMCGOCALL,
    GO_ASYNC_PREEMPT,
    GO_CGOCALLBACK,
    GO_COROSTART,
    GO_DEBUG_CALL,
    GO_GC_WORKER,
    GO_GOEXIT,
    GO_GOGO,
    GO_GOPANIC,
    GO_HANDLE_ASYNC_EVENT,
    GO_MCALL,
    GO_MORESTACK,
    GO_MSTART,
    GO_PANICWRAP,
    GO_RT0,
    GO_RUNTIME_MAIN,
    GO_RUN_FINALIZERS,
    GO_RUN_CLEANUPS,
    GO_SIGPANIC,
    GO_SYSTEMSTACK,
    GO_SYSTEMSTACK_SWITCH,
    GO_WRAPPER, /* code that the compiler wrote */
};

/* abi.FuncFlag */
enum {
    GO_IS_TOP_FRAME = 1,
    GO_IS_ASSEMBLY = 4,
};

/* Go's tables describe no more than the first ten scalars of a function's parameters. */
#define GO_MAX_DESCRIBED_WORDS 10
#define GO_UNKNOWN_BYTES UINT32_MAX

struct go_function {
    const char *name; /* as Go prints it: main.(*Store).Book, main.Map[...] */
    enum go_role role;
    uint32_t flags;
    uint32_t frame_bytes; /* once the prologue has run, without the return address */
    uint32_t place_count;
    uint32_t start_line;
    /* Above the return address lie the parameters, and from the next word on the results. */
    uint32_t argument_bytes;                    /* of both, or GO_UNKNOWN_BYTES */
    uint32_t results_offset;                    /* or GO_UNKNOWN_BYTES */
    uint8_t used_bytes[GO_MAX_DESCRIBED_WORDS]; /* of each word of parameters; 0 if unknown */
};

struct go_frame {
    const char *function;
    const char *file; /* NULL where there is none */
    uint32_t line;
    enum go_role role;
};

/*
 * NULL unless the module is Go's, of a release that we know, with tables that fit its code. Cheap
 * for other modules. It and all its text, which is printable, live as long as the module.
 */
const struct go_program *go_program_of(const struct wasm_module *module);

/* Whether Go's own toolchain made the module, whichever its release. */
bool go_made_module(const struct wasm_module *module);

/* 26 for Go 1.26.3. */
uint32_t go_release(const struct go_program *program);

/* Functions go by their index in the module. NULL for an import. */
const struct go_function *go_function(const struct go_program *program, uint32_t function);

/* By Go's name, in linear time, or GO_NO_FUNCTION. */
uint32_t go_find_function(const struct go_program *program, const char *name);

/* GO_NO_FUNCTION for a number that is no pc. */
uint32_t go_function_at(const struct go_program *program, uint64_t pc);

uint64_t go_entry_pc(const struct go_program *program, uint32_t function);

static inline uint32_t go_place(uint64_t pc)
{
    return pc & ((1U << GO_PLACE_BITS) - 1);
}

/* The pc of the call that a return address belongs to. morestack returns to the entry itself. */
static inline uint64_t go_call_pc(uint64_t return_address)
{
    return return_address - (go_place(return_address) != 0);
}

/* How far SP is below the return address at `pc`: 0 at the entry, and later frame_bytes. */
uint32_t go_frame_bytes_at(const struct go_program *program, uint64_t pc);

/* Innermost first, with wrappers; the last is the function itself. Returns their count. */
size_t go_frames_at(const struct go_program *program, uint64_t pc, struct go_frame *frames,
                    size_t most);

/* Whether runtime.Callers leaves out a frame, given the role of the frame that it called. */
static inline bool go_hides_frame(enum go_role role, enum go_role callee)
{
    return role == GO_WRAPPER && callee != GO_GOPANIC && callee != GO_SIGPANIC &&
           callee != GO_PANICWRAP;
}

/* The pc of the instruction at `offset`, or 0. That of a call is go_call_pc of what it pushes. */
uint64_t go_pc_at(const struct go_program *program, uint32_t function, uint32_t offset);

/* Whether it is in the code that resumes, jumps or unwinds, for which Go has no pc of its own. */
bool go_is_dispatch(const struct go_program *program, uint32_t function, uint32_t offset);

/* The offset of the pc's call, or else of the first instruction from the pc on. 0 if unknown. */
uint32_t go_offset_of(const struct go_program *program, uint64_t pc);

#endif
