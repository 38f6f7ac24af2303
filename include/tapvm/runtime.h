/*
 * What a language may offer beyond <tapvm/language.h>: stacks, sampling, traps, host calls, sizes
 * and compilation events. Every part is optional, and tapstat says which ones a language lacks.
 * docs/languages.md goes through them with an example.
 *
 * As there, `engine` and `unit` are the pointers that the language registered, and it calls nothing
 * here while it holds a lock that one of its callbacks takes. A `stack` is the language's own
 * pointer to whatever holds one thread's guest frames.
 */
#ifndef TAPVM_RUNTIME_H
#define TAPVM_RUNTIME_H

#include <tapvm/language.h>

/* Writes at most `most` frames, innermost first, and returns how many. Sets *is_cut for more. */
typedef size_t tapvm_stack_reader(void *stack, tapvm_caller *frames, size_t most, bool *is_cut);

/* The guest as a callback of a call or a host call may read it. Every member may stay zero. */
typedef struct tapvm_guest_view {
    size_t size;
    void *stack;
    /* Of a whole function. Arguments are its first locals, and results its topmost operands. */
    uint32_t parameter_count, result_count;
    /* What the guest's addresses are offsets into. */
    const uint8_t *memory;
    uint64_t memory_bytes;

    /* Only in a host call. Like readlink, for one of the guest's descriptors; 0 if it has none. */
    size_t (*name_file)(const void *host_frame, uint32_t descriptor, char *name, size_t size);
    const void *host_frame;

    /* The rest is for Go, which passes arguments and then results in a frame in `memory`. */
    bool has_frame;
    uint64_t frame_address;
    uint32_t frame_bytes, results_offset;
    uint64_t likely_frame_address; /* set even where the frame is empty for lack of tables */
    uint64_t goroutine_id_address; /* 0 if there is none */
    /* Of each of the first words, how many bytes are no padding; 0 stands for all. */
    const uint8_t *used_bytes;
    uint32_t described_words;
    /* At the return, of the first result's first word. 0 if that is unknown. */
    uint8_t result_bytes;
    bool is_result_float;
} tapvm_guest_view;

/*
 * How a sampler in the kernel follows the language's own frames, which it may do at any moment.
 * A_B is the offset of a 64-bit member B in an A. Link a frame only once it is filled in.
 */
typedef struct tapvm_frame_chain {
    size_t size;
    size_t stack_top;      /* points to the innermost frame, or is NULL */
    size_t frame_caller;   /* points to the next frame, or is NULL */
    size_t frame_function; /* points to the language's function; NULL passes over the frame */
    size_t frame_position; /* an offset, or whatever `locate_position` takes */
    size_t function_id;    /* holds what tapvm_function_id gives */
} tapvm_frame_chain;

typedef struct tapvm_memory_report {
    const uint8_t *base;
    uint64_t bytes;
    uint64_t largest_bytes; /* past which its addresses belong to something else */
} tapvm_memory_report;

/* One running copy of a unit, with the memory that it owns. */
typedef struct tapvm_instance_report {
    size_t size;
    const tapvm_unit *unit; /* only compared, so it may be unloaded at any moment */
    uint64_t memory_bytes, limit_bytes;
    /* For `tapstat watch`: the id of the unit's function 0, and a memory that never moves. */
    uint64_t first_id;
    const uint8_t *memory;
    uint64_t visible_bytes;
    /* May be empty. All the memories that it uses, by index, that one among them. */
    const tapvm_memory_report *memories;
    uint32_t memory_count;
    /* Of a garbage-collected heap, which only one of its instances reports; else 0. */
    uint64_t heap_bytes, live_bytes, heap_limit_bytes;
} tapvm_instance_report;

typedef void tapvm_instance_visitor(void *data, const tapvm_instance_report *report);
typedef void tapvm_machine_code_visitor(void *data, tapvm_function *function, const void *address,
                                        uint32_t bytes);

/* The kinds of event that have no site. */
enum tapvm_events {
    TAPVM_EVENTS_TRAPS = 1 << 0,
    TAPVM_EVENTS_HOSTCALLS = 1 << 1,
    TAPVM_EVENTS_GROWTH = 1 << 2,
    TAPVM_EVENTS_COMPILATIONS = 1 << 3,
    TAPVM_EVENTS_THROWS = 1 << 4,
    TAPVM_EVENTS_CATCHES = 1 << 5,
    TAPVM_EVENTS_COLLECTIONS = 1 << 6, /* these two are in <tapvm/wasm_runtime.h> */
    TAPVM_EVENTS_ALLOCATIONS = 1 << 7,
};

/* The `runtime` of a tapvm_language. Any member may be zero. */
typedef struct tapvm_runtime {
    size_t size;      /* sizeof this struct, so that it can grow */
    unsigned fires;   /* the tapvm_events that the language reports */
    unsigned ignores; /* each tapvm_need that its code never meets, so that tapstat can say so */

    /* On the stack's own thread, or on the watcher's while that thread is blocked. */
    tapvm_stack_reader *read_stack;
    /* For a whole function's events. `view` comes zeroed; write no further than its `size`. */
    void (*view_call)(const tapvm_frame *frame, bool has_returned, tapvm_guest_view *view);

    /* Any thread calls the rest, mostly the watcher. */

    /* Has each running thread call tapvm_thread_answer soon. It does not wait for that. */
    void (*ask_for_stacks)(void *engine);

    const tapvm_frame_chain *frame_chain;
    /* A sampled frame's offset and tier. A tracer sends `position`, so it may be anything. */
    tapvm_caller (*locate_position)(void *unit, uint32_t function, uintptr_t position);
    /* For a chain that is kept only on demand: the first sampler has come, or the last has gone. */
    void (*keep_frames)(void *engine, bool is_sampled);

    /* A visitor only copies what it is shown, so these may hold the language's locks. */
    void (*visit_instances)(void *engine, tapvm_instance_visitor *visit, void *data);
    void (*visit_machine_code)(void *engine, tapvm_machine_code_visitor *visit, void *data);
    /* All that a unit's functions have been translated and compiled to. */
    uint64_t (*code_bytes)(void *unit);
    /* From tapvm_unit_unload, once samples are named: the time for its last compilation events. */
    void (*release_code)(void *unit);

    /* Threads in guest code that have not yet moved to the code last published. */
    uint32_t (*threads_behind)(void *engine);
    /* Counting waits until this is true. Meanwhile the engine can compile counting code. */
    bool (*counting_is_ready)(void *engine);
    /* Housekeeping, about ten times a second. */
    void (*tick)(void *engine);
    /* A sentence for tapstat's users, or "", that lives as long as the unit. */
    const char *(*calls_warning)(void *unit);  /* one call may show as several */
    const char *(*source_warning)(void *unit); /* names or lines could not be read */

    const struct tapvm_wasm_runtime *wasm; /* see <tapvm/wasm_runtime.h> */
} tapvm_runtime;

/* The `data` that it was loaded with. */
TAPVM_API void *tapvm_unit_data(const tapvm_unit *unit);

/* One stack on one OS thread, for `tapstat stacks` and `profile`. Only that thread uses it. */
typedef struct tapvm_thread tapvm_thread;

/* In rising order of activity. */
typedef enum tapvm_thread_state {
    TAPVM_THREAD_IDLE,    /* in the host's own code, with no guest frames */
    TAPVM_THREAD_BLOCKED, /* in a host call, with frames that do not change */
    TAPVM_THREAD_RUNNING,
} tapvm_thread_state;

/* It starts idle. Free it before its stack, its instrumenter or its OS thread ends. */
TAPVM_API tapvm_error *tapvm_thread_new(tapvm_instrumenter *instrumenter, void *stack,
                                        tapvm_thread **thread);
/* Accepts NULL. */
TAPVM_API void tapvm_thread_free(tapvm_thread *thread);
/*
 * The names are those of a blocking host call, and otherwise NULL. They are printable, and last
 * until the next change. It takes a lock, so leave out host calls that cannot wait.
 */
TAPVM_API void tapvm_thread_set_state(tapvm_thread *thread, tapvm_thread_state state,
                                      const char *host_module, const char *host_call);
/* Records the stack for `ask_for_stacks`. One load if nobody has asked since the last answer. */
TAPVM_API void tapvm_thread_answer(tapvm_thread *thread);

/* Whether a tracer awaits any of these tapvm_events. If not, they need not be described. */
TAPVM_API bool tapvm_is_heard(const tapvm_instrumenter *instrumenter, unsigned events);

/* Stays in place from the entry to the return. */
typedef struct tapvm_hostcall_event {
    size_t size;
    tapvm_instrumenter *instrumenter;
    const tapvm_guest_view *guest; /* may be NULL */
    uint64_t reserved[4];          /* the framework's own */
    tapvm_hostcall call;
} tapvm_hostcall_event;

TAPVM_API void tapvm_fire_hostcall_entry(tapvm_hostcall_event *event);
/* After every entry, with the results or the error filled in. It sets the duration. */
TAPVM_API void tapvm_fire_hostcall_return(tapvm_hostcall_event *event);

/* Adds the next outer frame to a backtrace. `depth` is 1 at the outermost call. */
TAPVM_API void tapvm_error_add_frame(tapvm_error *error, tapvm_function *function, uint32_t offset,
                                     uint32_t depth);
/* Once the error has its backtrace, and before it unwinds. `function` may be NULL. */
TAPVM_API void tapvm_fire_trap(tapvm_instrumenter *instrumenter, const tapvm_error *trap,
                               tapvm_function *function, uint32_t offset);

/* An exception, where it is thrown or caught. */
typedef struct tapvm_exception_event {
    size_t size;
    bool is_catch, is_rethrow;
    const char *tag; /* its kind; printable */
    tapvm_function *function;
    uint32_t offset;
    uint32_t value_count;      /* of its payload */
    const tapvm_value *values; /* no more than the first 16 are read */
    void *stack;               /* may be NULL, as may the next */
    const uint8_t *memory;
    uint64_t memory_bytes;
} tapvm_exception_event;

TAPVM_API void tapvm_fire_exception(const tapvm_exception_event *event);

/* An error that ends a call into a guest: a trap that nothing caught, an exit or a kill. */
typedef struct tapvm_guest_end {
    size_t size;
    tapvm_unit *unit;
    tapvm_error *error;          /* stays the caller's */
    const char *interrupt_cause; /* such as "timeout" if the host ended the guest; else NULL */
    /* Without these two, the frames are those of the error's backtrace. */
    tapvm_stack_reader *read_stack;
    void *stack;
} tapvm_guest_end;

/* After the unwinding. An error that ends several nested calls is reported once. */
TAPVM_API void tapvm_fire_guest_end(const tapvm_guest_end *end);

/*
 * Before a call from the host: this thread's CPU time is now the unit's. Returns the unit, or NULL,
 * to pass once the call has ended. It reads a clock only while a tracer asks for that time.
 */
TAPVM_API tapvm_unit *tapvm_switch_unit(tapvm_unit *unit);

/* `size` is the struct's sizeof. Its `function` is not NULL. */
TAPVM_API void tapvm_fire_memory_grow(const tapvm_memory_growth *growth, size_t size);
/* Before instances are freed, so that tracers hear the sizes of a brief program too. */
TAPVM_API void tapvm_fire_last_sizes(void);

/* An HTTP request that a guest answers. It and its strings stay in place from start to end. */
typedef struct tapvm_request_event {
    size_t size;
    tapvm_unit *unit;
    const char *method;
    const char *target;      /* as it was sent; no tracer gets its query */
    const char *traceparent; /* that header, or NULL */
    uint64_t reserved[4];    /* the framework's own */

    /* The rest is set for the end. */
    uint32_t status;     /* 0 if none was sent */
    const char *failure; /* a word such as "trap" or "timeout", or NULL */
    bool has_instructions;
    uint64_t instructions;
} tapvm_request_event;

/* Both on the thread that runs the guest, which serves nothing else in between. */
TAPVM_API void tapvm_fire_request_start(tapvm_request_event *event);
TAPVM_API void tapvm_fire_request_done(const tapvm_request_event *event);
/*
 * Once its guest has ended: whether a tracer awaits its instructions, and all code has raised its
 * counters since its start. Only then can they be known.
 */
TAPVM_API bool tapvm_request_is_counted(const tapvm_request_event *event);

/* For tapvm_compilation's `job`. */
TAPVM_API uint64_t tapvm_new_job_id(void);
/*
 * `size` is the struct's sizeof, and a string may be NULL for "". It takes no lock, so `invalidate`
 * and `publish` may call it. Code that is done and has an address goes into the perf map.
 */
TAPVM_API void tapvm_fire_compilation(const tapvm_compilation *event, size_t size);
/* For machine code that no compilation announces: adds it to the perf map, if that is on. */
TAPVM_API void tapvm_name_machine_code(tapvm_function *function, const void *address,
                                       uint32_t bytes);

#endif
