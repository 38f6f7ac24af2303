/* What a sampler reads of a language with a frame chain. eBPF programs include this too. */
#ifndef PROBES_CORE_SAMPLED_STACK_H
#define PROBES_CORE_SAMPLED_STACK_H

/* A tapvm_thread that is not idle. Its layout belongs to the control channel. */
struct sampled_stack {
    unsigned long long outer;        /* the next one on this OS thread, or 0 */
    unsigned long long native_stack; /* where that was when it began to run */
    unsigned long long host_call;    /* the name of the one that it is blocked in, or 0 */
    unsigned long long top;          /* where the innermost frame's address is; 0 without a chain */
    unsigned long long frame_caller, frame_function, frame_position, function_id;
};

#endif
