/* Loads a command's eBPF programs, and attaches each PROBE() to the probe of its name. */
#ifndef BPF_TAPSTAT_KERNEL_PROGRAMS_H
#define BPF_TAPSTAT_KERNEL_PROGRAMS_H

#include "bpf/programs/common.h"
#include "probes/base/array.h"

#include <sys/types.h>
#include <tapvm/base.h>

#define EVERY_PROCESS ((pid_t)-1)

struct bpf_link;
struct bpf_object;
struct bpf_object_skeleton;

typedef ARRAY(struct bpf_link *) link_array;

/* All programs on one file, for one process or for all. A zeroed one is detached. */
struct attachment {
    uint64_t number;
    link_array links;
};

struct programs {
    struct bpf_object *object; /* the command's */
    uint64_t attachment_count;
    link_array retired;
    /* The command may list probes that it can do without in an older VM. It ends with NULL. */
    const char *const *optional_probes;
};

/* Fails unless that many descriptors are free. Without them, libbpf takes features for missing. */
tapvm_error *programs_check_descriptors(size_t needed);

tapvm_error *programs_load(struct programs *programs, struct bpf_object_skeleton *skeleton,
                           bool attaches_to_files);

/* The error does not name the file; its kind is TAPVM_ERROR_UNSUPPORTED if that lacks a probe. */
tapvm_error *programs_attach(struct programs *programs, int file, pid_t pid,
                             struct attachment *attachment);

/* Detaching takes the kernel about 100 ms a link, so it waits for a moment with nothing to do. */
void programs_retire(struct programs *programs, struct attachment *attachment);
void programs_detach_one_retired(struct programs *programs);
void programs_detach_retired(struct programs *programs);

/*
 * For the links of exited processes, when tapstat is about to exit: leaves the slow part to a
 * child, which holds on to every descriptor that is still open but the standard three.
 */
void links_detach_in_background(link_array *links);

/* Whether a probe that is attached makes the VM count instructions. */
bool programs_need_counting(const struct programs *programs);

struct core_counters programs_counters(const struct programs *programs);

/* These two know only of attachments to whole files. */
bool programs_have_been_hit(const struct programs *programs);
bool programs_serve_a_living_process(const struct programs *programs,
                                     const struct attachment *attachment);

/* libbpf is silent unless `verbose`: its errors reach the user as one line of ours. */
void programs_route_libbpf(bool verbose);

#endif
