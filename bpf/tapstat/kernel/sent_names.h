/* The names that eBPF programs have copied with send_name(), kept while they are in use. */
#ifndef BPF_TAPSTAT_KERNEL_SENT_NAMES_H
#define BPF_TAPSTAT_KERNEL_SENT_NAMES_H

#include "bpf/programs/common.h"
#include "bpf/tapstat/os/loop.h"

struct bpf_object;
struct sent_names;

/* `object` is loaded. Free *names whatever the outcome. */
tapvm_error *sent_names_open(struct loop *loop, const struct bpf_object *object,
                             struct sent_names **names);
void sent_names_free(struct sent_names *names);

/* A name to use in place of the one that was sent, or NULL. It is good until the next report. */
typedef const char *name_override(void *context, const struct name_key *key);
void sent_names_override(struct sent_names *names, name_override *override, void *context);

/*
 * Printable text, good until sent_names_forget_marked. A name that never arrived is "unknown". One
 * that was cut ends with "...".
 */
const char *sent_names_find(struct sent_names *names, const struct process_key *process,
                            enum name_kind kind, uint64_t id);
/* A function's name in its author's spelling, or NULL if it has only the one. */
const char *sent_names_find_source_name(struct sent_names *names, const struct process_key *process,
                                        uint64_t id);
/* As sent_names_find for a NAME_TEXT, where the id 0 stands for "". */
const char *sent_names_find_text(struct sent_names *names, const struct process_key *process,
                                 uint64_t id);

/*
 * Forgets the names of exited processes, and those that programs no longer use. Call it every few
 * seconds. It takes two steps, and in between the caller uses up every key and event that is in the
 * kernel. The first is false when there is nothing to do.
 */
bool sent_names_mark_exited(struct sent_names *names);
void sent_names_forget_marked(struct sent_names *names);

#endif
