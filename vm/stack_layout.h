/*
 * Where a sampler finds a guest's stack in the VM's memory. The VM fills this in from its own
 * structs, and sends it by name, so no tracer holds a copy of their layout. eBPF programs include
 * this too. docs/control-channel.md says how to walk with it.
 */
#ifndef VM_STACK_LAYOUT_H
#define VM_STACK_LAYOUT_H

/* A_B is the offset of member B in an A, unless a comment says otherwise. */
#define STACK_LAYOUT(X)                                                                            \
    X(thread_activation) /* from the thread pointer */                                             \
    X(activation_store)                                                                            \
    X(store_top)                                                                                   \
    X(frame_caller)                                                                                \
    X(frame_ip)                                                                                    \
    X(frame_function)                                                                              \
    X(function_id)                                                                                 \
    X(host_function_name)                                                                          \
    X(gate_function) /* the address that marks a frame as a gate */                                \
    X(gate_entry)    /* from that frame, as is the next */                                         \
    X(gate_exit)                                                                                   \
    X(code_start) /* the addresses between which all compiled code lies */                         \
    X(code_end)

/* An older VM does not send these. */
#define LATER_STACK_LAYOUT(X)                                                                      \
    X(store_goroutines)    /* a struct goroutine_layout */                                         \
    X(store_is_collecting) /* a word that is not 0 during a garbage collection */

#define STACK_LAYOUT_MEMBER(name) long long name;
struct stack_layout {
    STACK_LAYOUT(STACK_LAYOUT_MEMBER)
    LATER_STACK_LAYOUT(STACK_LAYOUT_MEMBER)
    long long
        thread_chain; /* the framework adds it: leads from the thread pointer to a sampled_stack */
};

/* In each store, and all 0 unless it has a Go instance. */
struct goroutine_layout {
    unsigned long long memory, sp, g;    /* the addresses of linear memory and of two globals */
    unsigned long long first_id;         /* of the module's functions */
    unsigned long long pc_start, pc_end; /* return addresses lie between these */
    unsigned long long g_stack;          /* its bottom, and then its top */
    unsigned long long g_saved;          /* its sp, and then its pc */
    unsigned long long g_m, g_id, m_current_g;
};

/* These bound the guest's pause. The first counts dead goroutines too, which Go keeps for reuse. */
#define MOST_LISTED_GOROUTINES 250000
#define MOST_LISTED_GOROUTINE_FRAMES 4000000
/* Of one sample that the VM is to unwind. */
#define MOST_UNWOUND_WORDS 1024

#endif
