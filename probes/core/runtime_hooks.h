/*
 * What a full runtime and the framework tell each other beyond tapvm/language.h: events that have
 * no site, and the state of live threads. Not exported, so free to change.
 */
#ifndef PROBES_CORE_RUNTIME_HOOKS_H
#define PROBES_CORE_RUNTIME_HOOKS_H

#include <tapvm/language.h>

#include "probes/core/goroutines.h"

/* What a tracer needs to read a unit's symbols for itself. It is good while the unit is. */
struct unit_image {
    const void *bytes;
    char build_id[129]; /* hexadecimal, or empty */
    char *const *links; /* paths of files with its symbols */
    size_t link_count;
    bool has_read_links;
};

/* Callbacks for the watcher thread. `engine` is the pointer that the language registered. */
struct runtime_hooks {
    /* Threads in guest code that have not yet moved to the code last published. */
    uint32_t (*threads_behind)(void *engine);
    /* Whether all compiled code has a counting version. If not, the engine starts making them. */
    bool (*counting_is_ready)(void *engine);
    /*
     * A compiled counter stands for its block, for the earlier block that this array links it to,
     * and so on, up to one that is linked to itself. NULL without memory. Any thread may call it.
     */
    const uint32_t *(*compiled_links)(void *unit, uint32_t function);
    /*
     * An instruction whose block runs once a call, where the first block also runs to resume one.
     * Otherwise 0. Any thread may call it.
     */
    uint32_t (*call_offset)(void *unit, uint32_t function);
    /* A sentence if one of the unit's calls may show as several, or else "". It lasts with the
     * unit. */
    const char *(*calls_warning)(void *unit);
    /* Likewise if the unit's names or lines could not be read. */
    const char *(*source_warning)(void *unit);
    /* Housekeeping, on every round of the watcher. */
    void (*tick)(void *engine);
    /* Visits all machine code that exists now. `visit` may call only what code.h declares. */
    void (*visit_compiled)(void *engine,
                           void (*visit)(void *data, tapvm_function *function, const void *address,
                                         uint32_t bytes),
                           void *data);

    /* Asks each thread in guest code to record its stack. Does not wait. */
    void (*ask_for_stacks)(void *engine);
    /* These two visit under the engine's lock, so a visitor only copies what it is shown. */
    void (*visit_stacks)(void *engine, uint32_t most_frames, stack_visitor *visit, void *data);
    void (*visit_instances)(void *engine, instance_visitor *visit, void *data);
    /*
     * The goroutines of the Go instance that a thread ran last, from `since_ns` on, for the caller
     * to free. NULL if there is none, or if the thread is running: it is then asked to record them.
     */
    struct goroutines *(*take_goroutines)(void *engine, uint32_t thread, uint64_t since_ns);
    /* All that a unit's functions have been translated and compiled to. For module__state. */
    uint64_t (*code_bytes)(void *unit);
    struct unit_image (*unit_image)(void *unit);

    /* These five are for the callbacks of a whole function's events, on the guest's thread. */
    void (*view_guest)(const tapvm_frame *frame, bool has_returned, struct guest_view *view);
    /* Innermost first. Returns how many. It serves any other event of that store too. */
    size_t (*event_stack)(void *store, struct code_place *places, size_t most, bool *is_cut);
    size_t (*event_callers)(void *store, tapvm_caller *callers, size_t most);
    /* Memory that lasts as long as the call, aligned like a pointer. NULL if there is none. */
    void *(*add_call_note)(const tapvm_frame *frame, const void *key, size_t size);
    const void *(*find_call_note)(const tapvm_frame *frame, const void *key);

    struct stack_layout (*stack_layout)(void);
    /* Both take any address. The second fills in the innermost first, and returns how many. */
    struct code_place (*locate_interpreted)(void *unit, uint32_t function, uintptr_t ip);
    size_t (*locate_compiled)(void *engine, uintptr_t address,
                              struct code_place places[static MOST_INLINED_FRAMES]);
    /* Takes any sample. False if the unit is not Go's. The caller frees the frames either way. */
    bool (*unwind_goroutine)(void *unit, const struct goroutine_sample *sample,
                             struct unwound_goroutine *unwound);
};

/* The framework alone, with no live tracing. The hooks must outlive the instrumenter. */
tapvm_error *instrumenter_create(const tapvm_language *language, const struct runtime_hooks *hooks,
                                 void *engine, tapvm_instrumenter **instrumenter);
void instrumenter_destroy(tapvm_instrumenter *instrumenter);

/* Like tapvm_function_needs, with this bit too. */
#define NEEDS_LOCALS_AT_RETURN (1U << 7)
unsigned function_all_needs(const tapvm_function *function);

/* Like tapvm_counters_new, but the compiled tier's array may be the caller's, zeroed and kept. */
tapvm_error *counters_new_with_array(tapvm_unit *unit, uint32_t thread, uint64_t *compiled,
                                     tapvm_counters **counters);

/* One relaxed load. While it is false, the runtime need not describe its host calls. */
bool instrumenter_hears_hostcalls(const tapvm_instrumenter *instrumenter);
/* Likewise for the growth of a memory. */
bool instrumenter_hears_growth(const tapvm_instrumenter *instrumenter);

/* Stays in place from entry to return. */
struct hostcall_event {
    tapvm_hostcall call; /* first, so that what a tracer gets leads here */
    struct guest_view guest;
    const struct runtime_hooks *hooks; /* the framework sets it */
    struct hostcall_note *notes;       /* the framework frees them after the return */
    uint64_t reserved[2];              /* the framework's own: pairs the return with its entry */
};

static inline struct hostcall_event *hostcall_event_of(const tapvm_hostcall *call)
{
    return (struct hostcall_event *)call;
}

/* Like the hooks `add_call_note` and `find_call_note`. */
void *hostcall_add_note(const tapvm_hostcall *call, const void *key, size_t size);
const void *hostcall_find_note(const tapvm_hostcall *call, const void *key);

/* Like the hook event_stack. */
typedef size_t stack_reader(void *store, struct code_place *places, size_t most, bool *is_cut);

/* An exception, where it is thrown or caught. */
struct exception_event {
    bool is_catch, is_rethrow;
    const char *tag; /* printable */
    tapvm_function *function;
    uint32_t offset;
    uint32_t value_count; /* of its payload, of which the first are here */
    tapvm_value values[16];
    struct guest_view guest;
    stack_reader *stack;
};

/* A call into a guest, or an instantiation, that ends with an error. */
struct guest_end {
    tapvm_unit *unit;
    const tapvm_error *error;
    const char *interrupt_cause; /* NULL unless the store was interrupted */
    stack_reader *stack;         /* called only if somebody listens; NULL for no frames */
    void *store;
};

/* In place of a return, for a whole function that was entered. */
void fire_call_dropped(tapvm_frame *frame);

void fire_hostcall_entry(tapvm_instrumenter *instrumenter, struct hostcall_event *event);
/* Sets call.duration_ns. */
void fire_hostcall_return(tapvm_instrumenter *instrumenter, struct hostcall_event *event);
void fire_memory_grow(tapvm_instrumenter *instrumenter, const tapvm_memory_growth *growth);
void fire_trap(tapvm_instrumenter *instrumenter, const tapvm_error *trap, tapvm_function *function,
               uint32_t offset);
/*
 * Takes none of the framework's locks, so `invalidate` and `publish` may call it. The function's
 * unit must still be loaded: a module's last events come before tapvm_unit_unload.
 */
void fire_compilation(tapvm_instrumenter *instrumenter, const tapvm_compilation *event);

#endif
