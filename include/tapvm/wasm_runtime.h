/*
 * What only a WebAssembly engine tells the framework, because tapstat knows its binary format, its
 * frames and Go's runtime. Other languages need no more than <tapvm/runtime.h>.
 */
#ifndef TAPVM_WASM_RUNTIME_H
#define TAPVM_WASM_RUNTIME_H

#include <tapvm/runtime.h>
#include <tapvm/stack_layout.h>
#include <tapvm/usdt.h>

/* A stack is cut after its innermost frames. */
#define TAPVM_MAX_STACK_FRAMES 1024
/* The frames that one address of compiled code can stand for. */
#define TAPVM_MAX_INLINED_FRAMES 16

/* It names its function by id, so it may outlive the function's unit. */
typedef struct tapvm_place {
    uint64_t id;
    uint32_t offset;
    tapvm_tier tier;
} tapvm_place;

/* In every such list, `items` comes from malloc. */
typedef struct tapvm_places {
    tapvm_place *items; /* innermost first */
    size_t count, capacity;
} tapvm_places;

/* A thread waits to be notified of an address, where it found the value that it expected. */
typedef struct tapvm_address_wait {
    uint64_t address, expected;
    int64_t timeout_ns; /* negative for none */
    uint32_t memory;    /* its index in the module */
    uint32_t bytes;     /* of the value; 0 where there is no wait */
} tapvm_address_wait;

/* One guest stack. A thread has several if it has used several stores. */
typedef struct tapvm_stack_report {
    size_t size;
    uint32_t thread;
    tapvm_thread_state state;
    uint64_t since_ns;                   /* when that state began, by CLOCK_MONOTONIC_COARSE */
    const char *host_module, *host_call; /* printable; empty unless it is blocked */

    /* Innermost first. A running thread's are those of its last answer to `ask_for_stacks`. */
    const tapvm_place *frames;
    uint32_t frame_count;
    bool is_cut;
    uint64_t answered_ns; /* when that was, by CLOCK_MONOTONIC; 0 if it has never answered */

    /* Of a blocked one: an address in the thread's native stack, to tell which of two is inner. */
    uintptr_t native_stack;

    bool is_go;
    uint64_t goroutine;      /* the id of the one that the frames belong to, or 0 */
    tapvm_address_wait wait; /* with one, `host_call` is the instruction, and has no module */
} tapvm_stack_report;

typedef void tapvm_stack_visitor(void *data, const tapvm_stack_report *report);

/* What a tracer needs to read a unit's symbols for itself. It is good while the unit is. */
typedef struct tapvm_unit_image {
    size_t size;
    const void *bytes;
    char build_id[129]; /* hexadecimal, or empty */
    char *const *links; /* paths of files with its symbols */
    size_t link_count;
    bool has_read_links;
} tapvm_unit_image;

/* These bound the guest's pause. The first counts dead goroutines too, which Go keeps for reuse. */
#define TAPVM_MAX_GOROUTINES 250000
#define TAPVM_MAX_GOROUTINE_FRAMES 4000000
#define TAPVM_MAX_IDS_IN_GROUP 2048
#define TAPVM_MAX_SAMPLED_WORDS 1024

/* Goroutines that are alike in all but their ids. Several groups may be alike. */
typedef struct tapvm_goroutine_group {
    const char *state; /* static, such as "chan receive" */
    bool is_system;    /* the runtime's own, which Go's tracebacks hide */
    bool is_current;   /* the one that the thread runs */
    bool is_cut;
    tapvm_place creator; /* the `go` statement; its id is 0 if there is none */
    tapvm_places frames;
    struct {
        uint64_t *items;
        size_t count, capacity;
    } ids;
} tapvm_goroutine_group;

/* All those of one Go instance at one moment. It comes from malloc, and may outlive the unit. */
typedef struct tapvm_goroutines {
    struct {
        tapvm_goroutine_group *items;
        size_t count, capacity;
    } groups;
    uint64_t left_out; /* entries of Go's list that were not read, for a limit */
    bool is_unlisted;  /* Go's list was not found, or is damaged */
    uint64_t taken_ns; /* by CLOCK_MONOTONIC */
    uint64_t pause_ns;
} tapvm_goroutines;

/* Accepts NULL. */
TAPVM_API void tapvm_goroutines_free(tapvm_goroutines *goroutines);

typedef struct tapvm_sampled_word {
    uint64_t index, value;
} tapvm_sampled_word;

/* What a sampler saw of a thread in Go. docs/control-channel.md explains it. */
typedef struct tapvm_goroutine_sample {
    uint64_t stack_bytes, known_bytes, saved_pc;
    struct {
        tapvm_sampled_word *items; /* by rising index */
        size_t count, capacity;
    } words;
    tapvm_places frames; /* the wasm frames */
} tapvm_goroutine_sample;

typedef struct tapvm_unwound_goroutine {
    tapvm_places frames;
    bool is_cut, is_of_scheduler;
} tapvm_unwound_goroutine;

#define TAPVM_LIFTED_RESULT UINT32_MAX

/* Any member may be zero. A struct to fill comes zeroed; write no further than its `size`. */
typedef struct tapvm_wasm_runtime {
    size_t size; /* sizeof this struct, so that it can grow */
    /*
     * A compiled counter stands for its block, for the earlier block that this array links it to,
     * and so on, up to one that is linked to itself. NULL without memory.
     */
    const uint32_t *(*compiled_links)(void *unit, uint32_t function);
    /* An instruction whose block runs once a call, if the first also runs to resume one; else 0. */
    uint32_t (*call_offset)(void *unit, uint32_t function);
    void (*unit_image)(void *unit, tapvm_unit_image *image);

    /* For calls that outlive their frames: memory that lasts as long as the call, or NULL. */
    void *(*add_call_note)(const tapvm_frame *frame, const void *key, size_t size);
    const void *(*find_call_note)(const tapvm_frame *frame, const void *key);

    /* In place of tapvm_thread, for stacks that move between threads. `visit` only copies. */
    void (*visit_stacks)(void *engine, uint32_t most_frames, tapvm_stack_visitor *visit,
                         void *data);
    /*
     * The goroutines of the Go instance that a thread ran last, from `since_ns` on, for the caller
     * to free. NULL if there is none, or if the thread is running: it is then asked to record them.
     */
    tapvm_goroutines *(*take_goroutines)(void *engine, uint32_t thread, uint64_t since_ns);

    /* In place of a frame chain. */
    void (*stack_layout)(struct tapvm_stack_layout *layout);
    /* Takes any address. Writes up to TAPVM_MAX_INLINED_FRAMES, and returns how many. */
    size_t (*locate_compiled)(void *engine, uintptr_t address, tapvm_place *places);
    /* Takes any sample. False if the unit is not Go's. The caller frees the frames either way. */
    bool (*unwind_goroutine)(void *unit, const tapvm_goroutine_sample *sample,
                             tapvm_unwound_goroutine *unwound);

    /* Before the counters of all units are read: adds what compiled code has counted elsewhere. */
    void (*settle_counters)(void *engine);

    /*
     * For the host call of a component, by the `host_frame` of its tapvm_guest_view: the name of a
     * parameter or of TAPVM_LIFTED_RESULT. NULL past the last, and for a core module's call. Unless
     * `value` is NULL it sets that too, with up to TAPVM_USDT_MAX_TEXT bytes in `text`.
     */
    const char *(*lift_value)(const void *host_frame, uint32_t index,
                              struct tapvm_usdt_captured *value, char *text);
} tapvm_wasm_runtime;

/* Before an outermost call: obeys tracers that have just come, as a tapvm_thread does by itself. */
TAPVM_API void tapvm_catch_up(void);
/* Before a new memory is used and before an old one is unmapped: waits for `tapstat watch`. */
TAPVM_API void tapvm_memories_changed(void);
/* Their number, to load atomically. While it is not 0, code must make each store by itself. */
TAPVM_API const uint32_t *tapvm_memory_watchers(void);

/* Like tapvm_function_needs, with this bit if a return's observers may read locals. */
#define TAPVM_NEEDS_LOCALS_AT_RETURN (1U << 7)
TAPVM_API unsigned tapvm_function_all_needs(const tapvm_function *function);

/* Like tapvm_counters_new, but the compiled tier's array may be the caller's, zeroed and kept. */
TAPVM_API tapvm_error *tapvm_counters_new_with_array(tapvm_unit *unit, uint32_t thread,
                                                     uint64_t *compiled, tapvm_counters **counters);

/* A collection of a heap, which has just ended. */
typedef struct tapvm_collection {
    size_t size;
    const tapvm_unit *unit;   /* whose instance reports the heap */
    tapvm_function *function; /* that waited for it, or NULL */
    uint64_t pause_ns, freed_bytes;
    uint64_t live_bytes, live_objects, heap_bytes;
} tapvm_collection;

TAPVM_API void tapvm_fire_collection(const tapvm_collection *collection);

/* One of a random sample of the allocations. */
typedef struct tapvm_allocation {
    size_t size;
    const tapvm_unit *unit;
    tapvm_function *function; /* may be NULL */
    const char *type;         /* printable */
    uint64_t bytes;
    uint64_t estimated_bytes; /* of all the allocations that it stands for */
    void *stack;
} tapvm_allocation;

TAPVM_API void tapvm_fire_allocation(const tapvm_allocation *allocation);

/*
 * Adds all the instructions that they have counted, with no collection and no lock. Counting must
 * have been on since they were made, and none of their code may be running. False without memory.
 */
TAPVM_API bool tapvm_counters_add_up(const tapvm_counters *counters, uint64_t *instructions);

/* In place of a return, for a whole function that was entered. */
TAPVM_API void tapvm_fire_call_dropped(tapvm_frame *frame);

#endif
