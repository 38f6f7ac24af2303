/*
 * Wall-clock samples of the goroutines that wait. Listing them stops the guest for a moment, so a
 * long list is read less often than at each tick, and stands for all the ticks until the next.
 */
#ifndef BPF_TAPSTAT_COMMANDS_PROFILE_GOROUTINE_WALL_H
#define BPF_TAPSTAT_COMMANDS_PROFILE_GOROUTINE_WALL_H

#include "bpf/tapstat/commands/profile/target.h"

/* Start with `tree` and `start`. */
struct goroutine_wall {
    struct tree *tree;
    struct stack_start *start;
    struct set threads;
    bool has_warned;
};

/* For a thread that is in Go. */
tapvm_error *goroutine_wall_tick(struct goroutine_wall *wall, struct target *target,
                                 uint32_t thread, uint64_t ticks);
bool goroutine_wall_has_waiting(const struct goroutine_wall *wall, struct thread_key thread);

/* Forgets all that points into the tree. */
void goroutine_wall_clear(struct goroutine_wall *wall);

#endif
