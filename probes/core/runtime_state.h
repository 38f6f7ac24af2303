/* What a runtime reports about its threads and memories through probes/core/runtime_hooks.h. */
#ifndef PROBES_CORE_RUNTIME_STATE_H
#define PROBES_CORE_RUNTIME_STATE_H

#include <tapvm/code.h>

#include "probes/core/stack_layout.h"

/* A stack is cut after its innermost frames. */
#define MOST_STACK_FRAMES 1024
/* The frames that one address of compiled code can stand for. */
#define MOST_INLINED_FRAMES 16

/* It names its function by id, so it may outlive the function's unit. */
struct code_place {
    uint64_t id;
    uint32_t offset;
    tapvm_tier tier;
};

/* In rising order of activity. */
enum thread_state {
    THREAD_IDLE,    /* it has run guest code, and is now in the host's own */
    THREAD_BLOCKED, /* in a host call */
    THREAD_RUNNING,
};

/* One guest stack. A thread has several if it has used several stores. */
struct stack_report {
    uint32_t thread;
    enum thread_state state;
    uint64_t since_ns;                   /* when that state began, by coarse_now_ns */
    const char *host_module, *host_call; /* printable; empty unless it is blocked */

    /* Innermost first. A running thread's are those of its last answer to `ask_for_stacks`. */
    const struct code_place *frames;
    uint32_t frame_count;
    bool is_cut;
    uint64_t answered_ns; /* when that was, by now_ns; 0 if it has never answered */

    bool is_go;
    uint64_t goroutine; /* the id of the one that the frames belong to, or 0 */
};

/* One instance of a unit. The sizes are 0 unless it has a memory of its own. */
struct instance_report {
    const tapvm_unit *unit; /* only to compare: it may be unloaded at any moment */
    uint64_t memory_bytes, limit_bytes;
    uint64_t first_id; /* of the unit's functions, or 0 */
    /* Its own or an imported memory. NULL until the data segments have been copied in. */
    const uint8_t *memory;
    uint64_t visible_bytes; /* of that memory */
};

/* The guest as an event's callback may read it. */
struct guest_view {
    void *store; /* for `event_stack` */
    const uint8_t *memory;
    uint64_t memory_bytes;
    uint32_t parameter_count, result_count;

    /* Only in a host call. Like readlink, for one of the guest's descriptors; 0 if it has none. */
    size_t (*name_file)(const void *host_frame, uint32_t descriptor, char *name, size_t size);
    const void *host_frame;

    /* Go passes arguments and then results in memory. */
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
};

typedef void stack_visitor(void *data, const struct stack_report *report);
typedef void instance_visitor(void *data, const struct instance_report *report);

#endif
