/* One cpu-clock perf event for each CPU. */
#include "bpf/tapstat/commands/profile/clocks.h"

#include "probes/base/error.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static tapvm_error *start_one(struct clocks *clocks, const struct bpf_program *program, uint32_t hz,
                              int cpu)
{
    struct perf_event_attr attributes = {.size = sizeof attributes,
                                         .type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_CPU_CLOCK,
                                         .sample_freq = hz,
                                         .freq = true,
                                         .disabled = true,
                                         .exclude_idle = true};
    int event = (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (event < 0 && errno == ENODEV) /* it is offline */
        return NULL;
    if (event < 0)
        return error_from_errno("cannot sample CPU %d at %u Hz%s", cpu, hz,
                                errno == EINVAL ? " (see kernel.perf_event_max_sample_rate)" : "");
    struct bpf_link *link = bpf_program__attach_perf_event(program, event);
    if (!link) {
        tapvm_error *error = error_from_errno("cannot attach to the clock of CPU %d", cpu);
        close(event);
        return error;
    }
    if (ARRAY_PUSH(&clocks->links, link))
        return NULL;
    bpf_link__destroy(link);
    return error_out_of_memory();
}

tapvm_error *clocks_start(struct clocks *clocks, const struct bpf_program *program, uint32_t hz)
{
    int cpus = libbpf_num_possible_cpus();
    tapvm_error *error = cpus < 0 ? error_from_errno("cannot count the CPUs") : NULL;
    for (int cpu = 0; !error && cpu < cpus; cpu++)
        error = start_one(clocks, program, hz, cpu);
    return error;
}

void clocks_stop(struct clocks *clocks)
{
    for (size_t i = 0; i < clocks->links.count; i++)
        bpf_link__destroy(clocks->links.items[i]);
    free((void *)clocks->links.items);
    *clocks = (struct clocks){0};
}
