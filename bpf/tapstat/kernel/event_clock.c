/*
 * Measures the offset of the kernel's clock. /proc/self/timens_offsets would not do: it describes
 * the namespace of future children, which need not be tapstat's own.
 */
#include "bpf/tapstat/kernel/event_clock.h"

#include "probes/base/error.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

/* The quickest of these is the most exact, to under a microsecond. */
#define READINGS 16

tapvm_error *event_clock_start(struct event_clock *clock, const struct bpf_object *object)
{
    const struct bpf_program *program = bpf_object__find_program_by_name(object, "read_clock");
    uint64_t quickest_ns = UINT64_MAX;
    for (int i = 0; program && i < READINGS; i++) {
        LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &clock->start_ns,
                    .ctx_size_in = sizeof clock->start_ns);
        uint64_t before_ns = now_ns();
        if (bpf_prog_test_run_opts(bpf_program__fd(program), &run) < 0)
            return error_from_errno("cannot read the clock of the eBPF programs");
        uint64_t taken_ns = now_ns() - before_ns;
        if (taken_ns >= quickest_ns)
            continue;
        quickest_ns = taken_ns;
        bool is_same_clock = clock->start_ns - before_ns <= taken_ns;
        clock->offset_ns = is_same_clock ? 0 : before_ns + taken_ns / 2 - clock->start_ns;
    }
    return NULL;
}
