/*
 * Where a sampler finds a guest's stack in the VM's memory. The VM fills this in from its own
 * structs, and sends it by name, so no tracer holds a copy of their layout. eBPF programs include
 * this too. docs/control-channel.md says how to walk with it.
 */
#ifndef PROBES_CORE_STACK_LAYOUT_H
#define PROBES_CORE_STACK_LAYOUT_H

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

#define STACK_LAYOUT_MEMBER(name) long long name;
struct stack_layout {
    STACK_LAYOUT(STACK_LAYOUT_MEMBER)
};

#endif
