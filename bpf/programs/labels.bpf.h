/*
 * Sends what labels are made from. It happens here, at the event, because a brief process and its
 * cgroup are gone before tapstat could look in /proc.
 */
#ifndef BPF_PROGRAMS_LABELS_BPF_H
#define BPF_PROGRAMS_LABELS_BPF_H

#include "bpf/programs/common.bpf.h"

#define CGROUP_NAME_BYTES 256
#define CGROUPS_TEXT_BYTES 4096
/* Levels of all hierarchies together. */
#define MAX_CGROUP_STEPS 256

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct list_head {
    struct list_head *next;
};
struct kernfs_node {
    const char *name;
};
struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};
struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};
struct cgrp_cset_link {
    struct cgroup *cgrp;
    struct list_head cgrp_link;
};
/* A task's cgroups, one in each hierarchy. Moving the task gives it another set. */
struct css_set {
    struct list_head cgrp_links;
};
struct task_struct___cgroups {
    struct css_set *cgroups;
};
#pragma clang attribute pop

/* The id of a stay is the time when it was first seen. */
struct cgroup_stay {
    __u64 set, id;
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 16384);
    __type(key, struct process_key);
    __type(value, struct cgroup_stay);
} cgroup_stays SEC(".maps");

static __always_inline struct css_set *current_cgroups(void)
{
    struct task_struct___cgroups *leader = (void *)bpf_get_current_task_btf()->group_leader;
    return BPF_CORE_READ(leader, cgroups);
}

static __always_inline __u64 cgroups_id(const struct process_key *process)
{
    struct cgroup_stay now = {.set = (__u64)current_cgroups()};
    const struct cgroup_stay *stay = bpf_map_lookup_elem(&cgroup_stays, process);
    if (stay && stay->set == now.set)
        return stay->id;
    now.id = bpf_ktime_get_ns();
    bpf_map_update_elem(&cgroup_stays, process, &now, BPF_ANY);
    return now.id;
}

struct cgroup_walk {
    struct name_record *record;
    struct list_head *head, *link;
    struct cgroup *cgroup; /* NULL before each hierarchy */
};

static long add_cgroup_name(__u32 step, void *context)
{
    struct cgroup_walk *walk = context;
    struct cgroup *cgroup = walk->cgroup;
    if (!cgroup) {
        struct list_head *last = walk->link;
        walk->link = BPF_CORE_READ(last, next);
        if (!walk->link || walk->link == walk->head)
            return 1;
        struct cgrp_cset_link *link =
            (void *)walk->link - bpf_core_field_offset(struct cgrp_cset_link, cgrp_link);
        cgroup = BPF_CORE_READ(link, cgrp);
    }
    __u64 size = walk->record->size;
    if (size > CGROUPS_TEXT_BYTES - CGROUP_NAME_BYTES)
        return 1;
    char *text = walk->record->text + size;
    walk->cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    long read = 1;
    if (walk->cgroup)
        read = bpf_probe_read_kernel_str(text, CGROUP_NAME_BYTES, BPF_CORE_READ(cgroup, kn, name));
    __u64 length = (read - 1) & (CGROUP_NAME_BYTES - 1);
    if (read < 1)
        return 1;
    text[length] = '/';
    walk->record->size = size + length + 1;
    return 0;
}

/* Global, so that the verifier checks it once. */
__noinline int send_cgroups(const struct process_key *process, __u64 id)
{
    if (!process)
        return false;
    struct name_record *record =
        bpf_ringbuf_reserve(&name_ring, sizeof *record + CGROUPS_TEXT_BYTES, 0);
    if (!record)
        return fail_for(LOSS_NAMES_FULL);
    struct name_key key = {.process = *process, .id = id, .kind = NAME_CGROUPS};
    record->key = key;
    record->size = 0;
    struct list_head *head =
        (void *)current_cgroups() + bpf_core_field_offset(struct css_set, cgrp_links);
    struct cgroup_walk walk = {.record = record, .head = head, .link = head};
    bpf_loop(MAX_CGROUP_STEPS, add_cgroup_name, &walk, 0);
    bpf_ringbuf_submit(record, 0);
    bool is_sent = true;
    bpf_map_update_elem(&names_sent, &key, &is_sent, BPF_ANY);
    return true;
}

/* `module` is a probe's argument. Before an older VM's there is no such struct, and no labels. */
static __always_inline struct tapvm_usdt_module module_behind(const char *module)
{
    struct tapvm_usdt_module behind;
    bpf_probe_read_user(&behind, sizeof behind, module - sizeof behind);
    return behind.name == module ? behind : (struct tapvm_usdt_module){};
}

static __noinline void find_labels(const struct process_key *process, const char *module,
                                   struct label_ids *ids)
{
    ids->module = module_behind(module).labels_id;
    ids->cgroups = cgroups_id(process);
}

/* Copies them to tapstat the first time; see target_labels_sent. False if it could not. */
static __always_inline bool send_labels(const struct process_key *process, const char *module,
                                        const struct label_ids *ids)
{
    return (!ids->module ||
            send_name(process, NAME_TEXT, ids->module, module_behind(module).labels)) &&
           (is_name_sent(process, NAME_CGROUPS, ids->cgroups) ||
            send_cgroups(process, ids->cgroups));
}

#endif
