/*
 * What the addresses in one process's samples stand for. Code may be freed and its address used
 * again, so each round asks anew. The older answer serves when the process no longer can.
 */
#ifndef BPF_TAPSTAT_COMMANDS_PROFILE_ADDRESSES_H
#define BPF_TAPSTAT_COMMANDS_PROFILE_ADDRESSES_H

#include "bpf/programs/profile.h"
#include "bpf/tapstat/commands/profile/tree.h"

/* A zeroed one is empty. */
struct addresses {
    struct frame_names names;
    struct set known;
    ARRAY(struct address *) wanted;
};

/* Both take an interpreted or a compiled frame. One that finds no room is unknown. */
void addresses_want(struct addresses *addresses, const struct sampled_frame *frame);
void addresses_add_to_path(const struct addresses *addresses, const struct sampled_frame *frame,
                           struct path *path);

/* The frames that it stands for, innermost first, and how many. None if it is unknown. */
size_t addresses_find(const struct addresses *addresses, const struct sampled_frame *frame,
                      struct frame_name *const **names);

/* Asks about those that are wanted, and about their names. */
tapvm_error *addresses_fetch(struct addresses *addresses, struct process *process);

size_t addresses_bytes(const struct addresses *addresses);
/* Whether it has used half of any of its limits. */
bool addresses_are_filling(const struct addresses *addresses);
/* Leaves it empty. What is needed again is asked for again. */
void addresses_free(struct addresses *addresses);

#endif
