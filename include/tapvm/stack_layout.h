/*
 * Where a sampler finds a guest's stack in the VM's memory. The VM fills this in from its own
 * structs, and sends it by name, so no tracer holds a copy of their layout. eBPF programs include
 * this too. docs/control-channel.md says how to walk with it.
 */
#ifndef TAPVM_STACK_LAYOUT_H
#define TAPVM_STACK_LAYOUT_H

/* A_B is the offset of member B in an A, unless a comment says otherwise. */
#define TAPVM_STACK_LAYOUT(X)                                                                      \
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
#define TAPVM_LATER_STACK_LAYOUT(X)                                                                \
    X(store_goroutines)    /* a struct tapvm_goroutine_layout */                                   \
    X(thread_chain)        /* from the thread pointer: points to a struct tapvm_sampled_stack */   \
    X(store_is_collecting) /* a word that is not 0 during a garbage collection */

#define TAPVM_STACK_LAYOUT_MEMBER(name) long long name;
struct tapvm_stack_layout {
    unsigned long long size;
    TAPVM_STACK_LAYOUT(TAPVM_STACK_LAYOUT_MEMBER)
    TAPVM_LATER_STACK_LAYOUT(TAPVM_STACK_LAYOUT_MEMBER)
};

/* A tapvm_thread that is not idle. The framework fills it in. */
struct tapvm_sampled_stack {
    unsigned long long outer;        /* the next one on this OS thread, or 0 */
    unsigned long long native_stack; /* where that was when it began to run */
    unsigned long long host_call;    /* the name of the one that it is blocked in, or 0 */
    unsigned long long top;          /* where the innermost frame's address is; 0 without a chain */
    unsigned long long frame_caller, frame_function, frame_position, function_id;
};

/* In each store, and all 0 unless it has a Go instance. */
struct tapvm_goroutine_layout {
    unsigned long long memory, sp, g;    /* the addresses of linear memory and of two globals */
    unsigned long long first_id;         /* of the module's functions */
    unsigned long long pc_start, pc_end; /* return addresses lie between these */
    unsigned long long g_stack;          /* its bottom, and then its top */
    unsigned long long g_saved;          /* its sp, and then its pc */
    unsigned long long g_m, g_id, m_current_g;
};

#endif
