/* A store: linked instances, and the stack on which one thread at a time runs them. */
#ifndef VM_STATE_STORE_H
#define VM_STATE_STORE_H

#include "probes/base/clock.h"
#include "vm/module/wasm_module.h"
#include "vm/stack_layout.h"
#include "vm/state/engine.h"
#include "vm/state/frame.h"
#include "vm/state/heap_state.h"

#include <tapvm/runtime.h>

#define STORE_MAX_TABLE_ELEMENTS 10000000U
#define MOST_HOST_EXCEPTIONS 16
#define STORE_DEFAULT_MEMORY_BYTES (UINT64_C(16) << 30)

enum store_state {
    STORE_IDLE,    /* no frames */
    STORE_RUNNING, /* in guest code, or in an event's callback */
    STORE_PARKED,  /* in a host function or a wait, so its frames are at rest */
    STORE_HELD,    /* parked, while another thread that has the engine's lock reads them */
};

enum store_request {
    REQUEST_CATCH_UP = 1 << 0,
    REQUEST_INTERRUPT = 1 << 1,
    REQUEST_STACK = 1 << 2,
    REQUEST_GOROUTINES = 1 << 3,
    REQUEST_COUNTS = 1 << 4,
};

/* An `interrupt_cause`: the guest has ended on another thread, which alone reports that. */
#define INTERRUPT_BY_SIBLING ""

/* A store's last answer. Guarded by the engine's lock; the store frees `frames`. */
struct recorded_stack {
    tapvm_place *frames; /* room for TAPVM_MAX_STACK_FRAMES, from the first request on */
    uint32_t frame_count;
    bool is_cut;
    uint64_t answered_ns;
    uint64_t goroutine;
};

/* A store's newest Go instance, if it has one. Guarded by the engine's lock. */
struct go_guest {
    struct goroutine_layout layout; /* for samplers */
    tapvm_instance *instance;
};

/* It holds until the engine next frees compiled code, whose addresses may then be used again. */
struct polled_site {
    uintptr_t address;
    uint64_t freed_count;
    const struct compiled *code;
    const struct native_site *site;
};

/* Members are for the thread that uses the store, unless they say otherwise. */
/* Like readlink, for a descriptor of the host function with this `call` and `data`; 0 if none. */
typedef size_t host_file_namer(tapvm_host_function *call, void *data, uint32_t descriptor,
                               char *name, size_t size);

struct tapvm_store {
    /* The innermost frame, always current, so that a profiler can start from it at any moment. */
    _Atomic(struct frame *) top;
    char *stack_end, *stack; /* see stack.h */
    char *stack_safe_end;    /* as far as it can be filled, whatever is compiled */
    size_t stack_bytes, writable_stack_bytes;
    uint32_t budget; /* the interpreter's, while it is not in its register */
    uint32_t random_state;
    uint64_t accumulator;     /* likewise, when it resumes after a call */
    uintptr_t native_base;    /* the thread's stack at the outermost call */
    uintptr_t native_limit;   /* compiled code keeps its stack above this */
    uintptr_t watermark;      /* compiled frames from this address up must poll */
    uintptr_t return_barrier; /* and from this one: see depth.h */

    atomic_uint requests; /* set by any thread or signal handler; answered at a safepoint */
    atomic_int state;     /* written by its thread, but for PARKED to HELD and back */
    atomic_uint thread;   /* the OS id of the thread that last ran it */
    bool is_interrupting; /* an interrupt is unwinding the outermost call */
    bool has_gone_deep;   /* see stack_trim */
    atomic_bool is_read_while_idle;        /* see store_hold_idle */
    _Atomic pthread_t runner;              /* the same thread, by a name that a fork keeps */
    _Atomic(const char *) interrupt_cause; /* for tracers, if whoever interrupts can say */

    struct activation *activation; /* the innermost tapvm_call */
    struct open_site *open_sites;  /* entered and not yet left, innermost first */
    struct open_site *spare_sites;

    struct heap heap;
    /* Those that errors stand for, newest first: see vm/runtime/exception_error.h. */
    struct exception *host_exceptions[MOST_HOST_EXCEPTIONS];
    struct set tag_names;

    /* May be NULL. Called at a trap, while the frames still stand. */
    void (*on_trap)(void *data, tapvm_store *store);
    void *on_trap_data;
    /* May be NULL. Called while the store is still whole. */
    void (*before_free)(void *data);
    void *before_free_data;

    tapvm_engine *engine;
    uint64_t max_memory_bytes;
    uint32_t table_elements;             /* in all its tables */
    _Atomic(tapvm_instance *) instances; /* only ever prepended to, so any thread may walk it */
    struct definitions *definitions;
    struct host_object *host_objects; /* newest first */
    tapvm_instance *host_instance;    /* of the host's callables; not among `instances` */

    /* Guarded by the engine's lock. */
    LIST_ENTRY(tapvm_store) link;
    uint64_t seen_epoch;     /* its pins are from this epoch */
    uint64_t moved_epoch;    /* its frames were moved in this one */
    bool are_counts_awaited; /* by the collection that is under way */

    struct go_guest go;
    struct goroutines *recorded_goroutines; /* until a tracer takes them */

    struct recorded_stack recorded;
    _Atomic uint64_t since_ns; /* when `state` last changed, coarsely; the watcher reads it */

    /* The arguments and results of compiled code that find no register. */
    union slot transfer[WASM_MAX_ARITY + 1]; /* a handler gets a payload, and its exception */
    struct polled_site polled[256];          /* see compiled_poll_at */
    bool holds_component;       /* so that all its instances share one limit on memory */
    host_file_namer *name_file; /* may be NULL */
    uint64_t turn_ends_ns;      /* 0 unless it has the turn: see vm/baseline/measuring.c */

    const tapvm_address_wait *wait; /* set while that is why it is parked */
    atomic_uint wakeups;            /* the futex on which it then sleeps: see store_wake */
};

/* Of the linear memories that instance_memory_bytes adds up. */
static inline uint64_t store_memory_limit(const tapvm_store *store)
{
    return store->max_memory_bytes == UINT64_MAX ? STORE_DEFAULT_MEMORY_BYTES
                                                 : store->max_memory_bytes;
}

/* Just before the store's thread changes `state`. */
static inline void store_note_change(tapvm_store *store)
{
    if (TAPVM_PROBES)
        atomic_store_explicit(&store->since_ns, coarse_now_ns(), memory_order_relaxed);
}

static inline struct frame *store_top(const tapvm_store *store)
{
    return atomic_load_explicit(&store->top, memory_order_relaxed);
}

static inline void store_set_top(tapvm_store *store, struct frame *frame)
{
    atomic_store_explicit(&store->top, frame, memory_order_release);
}

static inline bool store_has_requests(const tapvm_store *store)
{
    return atomic_load_explicit(&store->requests, memory_order_relaxed);
}

/* Whether this thread may walk its frames. */
static inline bool store_is_at_rest(const tapvm_store *store)
{
    return store->state == STORE_HELD || pthread_equal(store->runner, pthread_self());
}

/* Safe in a signal handler. */
void store_request(tapvm_store *store, enum store_request request);

/* Has a waiting store look again at why it waits. Safe in a signal handler. */
void store_wake(tapvm_store *store);

/* Sets the limits that compiled code polls, from the store's own and its pending requests. */
void store_arm(tapvm_store *store);
/* Makes every safepoint of compiled code poll, until then. */
void store_trip_polls(tapvm_store *store);

/* Not for secrets: the same seed gives the same choices. */
uint32_t store_random(tapvm_store *store, uint32_t bound);

static inline bool store_one_in(tapvm_store *store, uint32_t chances)
{
    return store_random(store, chances) == 0;
}

/* Around a host function or a wait. Unparking waits while the store is held. */
void store_park(tapvm_store *store);
void store_unpark(tapvm_store *store);

/* With the engine's lock held: keeps a parked store parked. False if it is not parked. */
bool store_hold(tapvm_store *store);
void store_release(tapvm_store *store);

/* The same for an idle store: an outermost call, which begins with store_start, waits. */
bool store_hold_idle(tapvm_store *store);
void store_release_idle(tapvm_store *store);
void store_start(tapvm_store *store);

#endif
