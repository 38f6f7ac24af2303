/*
 * The part of a wall-clock profile that no CPU sees. At each tick a blocked or idle thread is given
 * a sample for its stack. A running one is left to the CPU's samples, and the ticks that those fall
 * short by are the time that it waited for a CPU.
 */
#ifndef BPF_TAPSTAT_COMMANDS_PROFILE_WALL_H
#define BPF_TAPSTAT_COMMANDS_PROFILE_WALL_H

#include "bpf/tapstat/commands/profile/goroutine_wall.h"

struct bpf_map;

/* Start with `tree` and `start`, here and in `goroutines`. */
struct wall {
    struct tree *tree;
    struct stack_start *start;
    const struct bpf_map *serving_threads; /* with --path, only these are sampled; else NULL */
    struct set running;
    struct goroutine_wall goroutines;
};

tapvm_error *wall_tick(struct wall *wall, struct target *target, uint64_t ticks);
void wall_note_cpu_samples(struct wall *wall, struct thread_key thread, uint64_t samples);

/* Before a report: adds the waits for a CPU to the tree, and forgets them. */
void wall_settle(struct wall *wall);
void wall_clear(struct wall *wall);

#endif
