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

/* A stack is cut after its innermost frames. */
#define TAPVM_MAX_STACK_FRAMES 1024
/* The frames that one address of machine code can stand for. */
#define TAPVM_MAX_INLINED_FRAMES 16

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

    /* Only in a host call: the language's own, for `name_file` and `lift_value`. */
    const void *host_frame;
    /* Like readlink, for one of the guest's descriptors; 0 if it has none. */
    size_t (*name_file)(const void *host_frame, uint32_t descriptor, char *name, size_t size);

    /* Where `memory` holds the 64-bit id of the running task, such as a goroutine; or 0. */
    uint64_t task_id_address;

    /* The rest is for a call whose arguments, and then results, are 8-byte words in `memory`. */
    bool has_frame;
    uint64_t frame_address;
    uint32_t frame_bytes, results_offset; /* both 0 where its layout is unknown */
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
    /* For `tapstat watch`: the id of the unit's function 0, and memories that never move. */
    uint64_t first_id;
    const tapvm_memory_report *memories;
    uint32_t memory_count, main_memory;
    /* Of a garbage-collected heap, which only one of its instances reports; else 0. */
    uint64_t heap_bytes, live_bytes, heap_limit_bytes;
} tapvm_instance_report;

typedef void tapvm_instance_visitor(void *data, const tapvm_instance_report *report);
typedef void tapvm_machine_code_visitor(void *data, tapvm_function *function, const void *address,
                                        uint32_t bytes);

/* In rising order of activity. */
typedef enum tapvm_thread_state {
    TAPVM_THREAD_IDLE,    /* in the host's own code, with no guest frames */
    TAPVM_THREAD_BLOCKED, /* in a host call, with frames that do not change */
    TAPVM_THREAD_RUNNING,
} tapvm_thread_state;

/* A frame by its function's id, so that it may outlive the function's unit. */
typedef struct tapvm_place {
    uint64_t id;
    uint32_t offset;
    tapvm_tier tier;
} tapvm_place;

/* A thread waits to be notified of an address, where it found the value that it expected. */
typedef struct tapvm_address_wait {
    uint64_t address, expected;
    int64_t timeout_ns; /* negative for none */
    uint32_t memory;    /* its index */
    uint32_t bytes;     /* of the value; 0 where there is no wait */
} tapvm_address_wait;

/* One guest stack, for `visit_stacks`. A thread may have several. */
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

    bool has_tasks;          /* `take_tasks` can list them */
    uint64_t task;           /* the id of the one that the frames belong to, or 0 */
    tapvm_address_wait wait; /* with one, `host_call` is the instruction, and has no module */
} tapvm_stack_report;

typedef void tapvm_stack_visitor(void *data, const tapvm_stack_report *report);

/* The file that a unit came from, for a tracer that can read it. It lasts as the unit does. */
typedef struct tapvm_unit_image {
    size_t size;
    const void *bytes;
    char *const *links; /* paths of files with its symbols */
    size_t link_count;
    bool has_read_links;
} tapvm_unit_image;

struct tapvm_usdt_captured; /* of <tapvm/usdt.h> */
#define TAPVM_LIFTED_RESULT UINT32_MAX

/* The kinds of event that have no site. */
enum tapvm_events {
    TAPVM_EVENTS_TRAPS = 1 << 0,
    TAPVM_EVENTS_HOSTCALLS = 1 << 1,
    TAPVM_EVENTS_GROWTH = 1 << 2,
    TAPVM_EVENTS_COMPILATIONS = 1 << 3,
    TAPVM_EVENTS_THROWS = 1 << 4,
    TAPVM_EVENTS_CATCHES = 1 << 5,
    TAPVM_EVENTS_COLLECTIONS = 1 << 6,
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

    /*
     * The offset of an instruction whose block runs exactly once a call, or 0 for the first block.
     * Without this, a function that has a branch or a loop must start with an empty block.
     */
    uint32_t (*call_offset)(void *unit, uint32_t function);

    /* Few languages need the rest. Text that they return is JSON from malloc, or else NULL. */

    /*
     * A compiled counter stands for its block, for the earlier block that this array links it to,
     * and so on, up to one that is linked to itself. NULL without memory. With this, the language's
     * counters are not checked for misuse.
     */
    const uint32_t *(*compiled_links)(void *unit, uint32_t function);
    /* Before the counters of all units are read: adds what compiled code has counted elsewhere. */
    void (*settle_counters)(void *engine);

    /* `image` comes zeroed; write no further than its `size`. */
    void (*unit_image)(void *unit, tapvm_unit_image *image);
    /* The first watchpoint came, or the last went. In between, code must not merge stores. */
    void (*watch_memory)(void *engine, bool is_watched);
    /*
     * For a host call whose values are not its arguments' bits: the name of a parameter or of
     * TAPVM_LIFTED_RESULT. NULL past the last, and for any other call. Unless `value` is NULL it
     * sets that too, with up to TAPVM_USDT_MAX_TEXT bytes in `text`.
     */
    const char *(*lift_value)(const void *host_frame, uint32_t index,
                              struct tapvm_usdt_captured *value, char *text);

    /* In place of tapvm_thread, for stacks that move between threads. `visit` only copies. */
    void (*visit_stacks)(void *engine, uint32_t most_frames, tapvm_stack_visitor *visit,
                         void *data);
    /* Takes any address. Writes up to TAPVM_MAX_INLINED_FRAMES, and returns how many. */
    size_t (*locate_compiled)(void *engine, uintptr_t address, tapvm_place *places);

    /* The framework only passes these texts on. docs/control-channel.md has their keys. */

    /* In place of a frame chain: the reply to the request `stack_layout`. */
    char *(*stack_layout)(void *engine);
    /* Answers one sample of the request `unwind`. A tracer sends it, so it may be anything. */
    char *(*unwind_sample)(void *unit, const char *sample);
    /*
     * A snapshot of a thread's tasks, from `since_ns` on, which may outlive the engine. NULL if it
     * has none, or is running: it is then asked to record them. The next two come with this one.
     */
    void *(*take_tasks)(void *engine, uint32_t thread, uint64_t since_ns, size_t *group_count);
    /* One group of the request `goroutines`, or at `group_count` the reply's other members. */
    char *(*describe_tasks)(const void *tasks, size_t group);
    void (*free_tasks)(void *tasks);
} tapvm_runtime;

/* The `data` that it was loaded with. */
TAPVM_API void *tapvm_unit_data(const tapvm_unit *unit);

/* One stack on one OS thread, for `tapstat stacks` and `profile`. Only that thread uses it. */
typedef struct tapvm_thread tapvm_thread;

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

/* Before an outermost call: obeys tracers that have just come, as a tapvm_thread does by itself. */
TAPVM_API void tapvm_catch_up(void);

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
/* Before a new memory is used and before an old one is unmapped: waits for `tapstat watch`. */
TAPVM_API void tapvm_memories_changed(void);

/* A garbage collection that has just ended. */
typedef struct tapvm_collection {
    size_t size;
    const tapvm_unit *unit;   /* whose instance reports the heap */
    tapvm_function *function; /* that waited for it, or NULL */
    uint64_t pause_ns, freed_bytes;
    uint64_t live_bytes, live_objects, heap_bytes;
} tapvm_collection;

TAPVM_API void tapvm_fire_collection(const tapvm_collection *collection);

/* One of a random sample of a heap's allocations. */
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
/*
 * Adds all the instructions that they have counted, with no collection and no lock. Counting must
 * have been on since they were made, and none of their code may be running. False without memory.
 */
TAPVM_API bool tapvm_counters_add_up(const tapvm_counters *counters, uint64_t *instructions);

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

/* Like tapvm_function_needs, with this bit if a return's observers may read locals. */
#define TAPVM_NEEDS_LOCALS_AT_RETURN (1U << 7)
TAPVM_API unsigned tapvm_function_all_needs(const tapvm_function *function);

/* Like tapvm_counters_new, but the compiled tier's array may be the caller's, zeroed and kept. */
TAPVM_API tapvm_error *tapvm_counters_new_with_array(tapvm_unit *unit, uint32_t thread,
                                                     uint64_t *compiled, tapvm_counters **counters);

/* In place of a return, for a function that was entered: tells tracers that none will come. */
TAPVM_API void tapvm_fire_call_dropped(tapvm_frame *frame);
/* Frees what tracers keep with a frame that was entered. A return or an unwind does so too. */
TAPVM_API void tapvm_frame_release(tapvm_frame *frame);

#endif
