/* The run-time state of a component, with all the components that are nested in it. */
#ifndef VM_COMPONENT_INSTANCE_STATE_H
#define VM_COMPONENT_INSTANCE_STATE_H

#include "vm/component/linked_component.h"
#include "vm/component/scratch.h"

#define NO_RESOURCE UINT32_MAX

struct handle {
    uint64_t representation; /* the host's pointer, or a guest's number */
    uint32_t *borrows;       /* of the call that must drop it; NULL if the handle owns */
    uint32_t resource;       /* NO_RESOURCE in a free slot */
    union {
        uint32_t loans; /* to calls that have not returned */
        uint32_t next_free;
    };
};

/* What the specification calls a component instance. */
struct inner_instance {
    ARRAY(struct handle) handles; /* handle 1 is the first */
    uint32_t first_free;          /* the handle that was freed last, or 0 */
    bool is_entered;
    bool is_confined; /* in `realloc` or a post-return function, which may call nothing outside */
};

/* What a step has made. It is also the `data` of a core function that the step makes. */
struct made_item {
    struct component_instance *owner;
    const struct component_step *step;
    union {
        tapvm_instance *core_instance;
        tapvm_extern item;
    };
};

struct component_instance {
    const tapvm_component *component;
    tapvm_store *store;
    void *context;
    struct inner_instance *inner; /* by the indices of wasm_component.parents */
    uint32_t handle_slots, host_objects;
    bool has_failed;
    uint32_t call_count;       /* by the host */
    struct scratch results[2]; /* of those calls, in turn */
    struct made_item made[];
};

/* One end of a call: whose handles and memory its values are lifted from, or lowered into. */
struct call_side {
    struct component_instance *instance;
    uint32_t inner;
    const struct canonical_options *options;
};

/* NULL, with a size of 0, if the side has none. It never moves and never shrinks. */
static inline uint8_t *side_memory(const struct call_side *side, size_t *size)
{
    *size = 0;
    return side->options->memory == NO_STEP
               ? NULL
               : tapvm_memory_data(side->instance->made[side->options->memory].item.memory, size);
}

#endif
