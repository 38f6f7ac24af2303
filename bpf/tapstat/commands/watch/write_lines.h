/* A write to a watched range, with its stack, as text or JSON. */
#ifndef BPF_TAPSTAT_COMMANDS_WATCH_WRITE_LINES_H
#define BPF_TAPSTAT_COMMANDS_WATCH_WRITE_LINES_H

#include "bpf/tapstat/commands/watch/watched_process.h"

/* The addresses of its stack have been fetched. `unwound` may be NULL. */
tapvm_error *write_line(const struct watched_process *watched, const struct watched_range *range,
                        const struct write_head *write, const struct unwound_sample *unwound);

static inline struct stack_record *stack_of(const struct write_head *write)
{
    return (struct stack_record *)(write + 1);
}

#endif
