/*
 * A goroutine's true stack. To switch goroutines, Go returns from all its wasm frames, and later
 * calls only the innermost function again, from a loop. The real stack is in linear memory:
 *
 *     SP -> | frame | return address | caller's frame | … | into goexit | 32 bytes | <- top
 *
 * Wasm frames are exact as far as they go, so memory supplies only the callers of the outermost.
 * Memory is untrusted, and may be caught between two instructions. Callers are believed only if
 * their return addresses agree with the wasm frames, and lead to goexit at the very top.
 */
#ifndef VM_SYMBOLS_GO_GO_STACK_H
#define VM_SYMBOLS_GO_GO_STACK_H

#include "probes/base/array.h"
#include "vm/symbols/go/go_runtime.h"

struct go_stack {
    /* The word at any address; 0 where there is none. Only return addresses need be true. */
    uint64_t (*read)(const void *memory, uint64_t address);
    const void *memory;

    uint64_t sp;        /* the global if it points into this stack, and else the g's saved one */
    uint64_t top;       /* 0 when no goroutine runs */
    uint64_t known_end; /* `read` knows nothing from here up */
    uint64_t saved_pc;
    bool follows_yield; /* the scheduler counts as a callee of the goroutine that yielded to it */
};

/* The origin of a frame that only memory has. */
#define GO_SUSPENDED UINT32_MAX

struct go_stack_frame {
    uint32_t function; /* GO_NO_FUNCTION in a frame of the host or of another module */
    uint32_t offset;
    uint32_t origin; /* the caller's own number for a wasm frame */
};

/* Both are innermost first. Their owner frees `items`. */
struct go_stack_frames {
    ARRAY(struct go_stack_frame);
};
struct go_pcs {
    ARRAY(uint64_t);
};

enum go_stack_end {
    GO_STACK_WHOLE,
    GO_STACK_OF_SCHEDULER, /* whole, and no goroutine's */
    GO_STACK_TRUNCATED,    /* its outer frames are unknown, too many, or found no memory */
};

/* From a thread's wasm frames. It replaces *frames, and adds about `most` from memory at most. */
enum go_stack_end go_stack_of_running(const struct go_runtime *runtime,
                                      const struct go_stack *stack,
                                      const struct go_stack_frames *wasm, size_t most,
                                      struct go_stack_frames *frames);

/* Of a goroutine that does not run. It replaces *pcs, which are cheap to get and to compare. */
enum go_stack_end go_stack_of_suspended(const struct go_runtime *runtime,
                                        const struct go_stack *stack, size_t most,
                                        struct go_pcs *pcs);

/* Adds them to *frames, without the wrappers that Go's tracebacks hide. False without memory. */
bool go_stack_add_pcs(const struct go_runtime *runtime, const uint64_t *pcs, size_t count,
                      struct go_stack_frames *frames);

#endif
