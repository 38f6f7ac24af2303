/*
 * Keeps names in a tree for each process: a target cannot choose ids that make a tree slow.
 *
 * No probe says that a module is gone, so names are collected like garbage. When they have grown
 * enough, all are marked stale and removed from the kernel's `names_sent`. A program that needs one
 * after that sends it again, which clears the mark. By the next round the command has used up every
 * key and event from before, so the names that are still stale can go.
 */
#include "bpf/tapstat/kernel/sent_names.h"

#include "bpf/tapstat/kernel/name_inbox.h"
#include "bpf/tapstat/kernel/text_pool.h"
#include "probes/base/array.h"
#include "probes/base/error.h"
#include "probes/base/text.h"
#include "probes/command/message.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <search.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define MAX_PROCESS_BYTES (64 << 20)
#define MAX_TOTAL_BYTES (512 << 20)
/* A name apart from its text: its struct, its node in the tree, and malloc's headers. */
#define NAME_BYTES 96
/* A sweep has every name in use sent again, so it waits until they have grown by half and this. */
#define SWEEP_SLACK_BYTES (256 << 10)
#define CUT_MARK "..."

struct name {
    struct name_key key;
    const char *text; /* in the pool, which a module that is loaded again adds nothing to */
    uint32_t bytes;   /* what its process was charged for it */
    bool is_stale;
};

struct process_names {
    struct process_key key;
    void *tree; /* of struct name */
    size_t bytes;
    size_t live_bytes;   /* of the stale names that were sent again in the last sweep */
    size_t resent_bytes; /* likewise, in the one under way */
    bool is_marked, has_stale;
};

struct sent_names {
    struct name_inbox inbox;
    int sent_fd;
    void *tree;                              /* of struct process_names */
    ARRAY(struct process_names *) processes; /* the same ones */
    struct text_pool texts;
    size_t count;
    bool has_warned;
};

static int compare_processes(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct process_key));
}

static int compare_names(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct name_key));
}

static struct process_names *find_process(struct sent_names *names, const struct process_key *key)
{
    struct process_names **found = tfind(key, &names->tree, compare_processes);
    return found ? *found : NULL;
}

static struct name *find_name(struct sent_names *names, const struct name_key *key)
{
    struct process_names *process = find_process(names, &key->process);
    struct name **found = process ? tfind(key, &process->tree, compare_names) : NULL;
    return found ? *found : NULL;
}

static struct process_names *find_or_add_process(struct sent_names *names,
                                                 const struct process_key *key)
{
    struct process_names *process = find_process(names, key);
    if (process || !ARRAY_RESERVE(&names->processes, names->processes.count + 1))
        return process;
    process = calloc(1, sizeof *process);
    if (!process)
        return NULL;
    process->key = *key;
    if (!tsearch(process, &names->tree, compare_processes)) {
        free(process);
        return NULL;
    }
    names->processes.items[names->processes.count++] = process;
    return process;
}

/* NULL without memory. */
static const char *hold_text(struct text_pool *texts, const char *bytes, size_t size)
{
    char *text = text_printable(bytes, size);
    if (!text)
        return NULL;
    /* The end of a cut name may be half a character, which has become up to three escapes. */
    if (size > MAX_NAME_BYTES)
        memcpy(text + text_fitting_size(text, MAX_NAME_BYTES - 3), CUT_MARK, sizeof CUT_MARK);
    const char *held = text_pool_hold(texts, text);
    free(text);
    return held;
}

/* `process` may be NULL. */
static bool has_room(const struct sent_names *names, const struct process_names *process)
{
    return names->count * NAME_BYTES + names->texts.bytes <= MAX_TOTAL_BYTES &&
           (!process || process->bytes <= MAX_PROCESS_BYTES);
}

static void refuse_name(struct sent_names *names, const struct name_key *key)
{
    if (!names->has_warned)
        message("warning: process %u sends more names than tapstat keeps; the rest are 'unknown'",
                key->process.pid);
    names->has_warned = true;
    /* Only the names that are kept are ever removed otherwise. */
    bpf_map_delete_elem(names->sent_fd, key);
}

static tapvm_error *keep_name(void *context, const struct name_key *key, const char *text,
                              size_t size)
{
    struct sent_names *names = context;
    struct process_names *process = find_or_add_process(names, &key->process);
    if (!process)
        return error_out_of_memory();
    struct name *name = find_name(names, key);
    if (name) {
        process->resent_bytes += name->is_stale ? name->bytes : 0;
        name->is_stale = false;
        return NULL;
    }
    if (!has_room(names, process)) {
        refuse_name(names, key);
        return NULL;
    }
    size_t pool_bytes = names->texts.bytes;
    const char *held = hold_text(&names->texts, text, size);
    name = held ? malloc(sizeof *name) : NULL;
    if (name)
        *name = (struct name){.key = *key,
                              .text = held,
                              .bytes = (uint32_t)(NAME_BYTES + names->texts.bytes - pool_bytes)};
    if (!name || !tsearch(name, &process->tree, compare_names)) {
        text_pool_release(&names->texts, held);
        free(name);
        return error_out_of_memory();
    }
    process->bytes += name->bytes;
    names->count++;
    return NULL;
}

tapvm_error *sent_names_open(struct loop *loop, const struct bpf_object *object,
                             struct sent_names **names)
{
    *names = calloc(1, sizeof **names);
    if (!*names)
        return error_out_of_memory();
    (*names)->sent_fd = bpf_object__find_map_fd_by_name(object, "names_sent");
    return name_inbox_open(&(*names)->inbox, loop, object, keep_name, *names);
}

static void free_process(void *item)
{
    struct process_names *process = item;
    tdestroy(process->tree, free);
    free(process);
}

void sent_names_free(struct sent_names *names)
{
    if (!names)
        return;
    name_inbox_close(&names->inbox);
    tdestroy(names->tree, free_process);
    text_pool_clear(&names->texts);
    free(names->processes.items);
    free(names);
}

const char *sent_names_find(struct sent_names *names, const struct process_key *process,
                            enum name_kind kind, uint64_t id)
{
    struct name_key key = {.process = *process, .id = id, .kind = kind};
    struct name *name = find_name(names, &key);
    /* Else a flood of refused names would cost a whole drain for each one that is looked up. */
    if (!name && has_room(names, find_process(names, process))) {
        warn_of(name_inbox_drain(&names->inbox));
        name = find_name(names, &key);
    }
    return name ? name->text : "unknown";
}

const char *sent_names_find_text(struct sent_names *names, const struct process_key *process,
                                 uint64_t id)
{
    return id ? sent_names_find(names, process, NAME_TEXT, id) : "";
}

/* By pid, and the newest holder of each first. */
static int compare_holders(const void *left_item, const void *right_item)
{
    const struct process_key *left = *(void *const *)left_item, *right = *(void *const *)right_item;
    if (left->pid != right->pid)
        return left->pid < right->pid ? -1 : 1;
    if (left->start_ns != right->start_ns)
        return left->start_ns > right->start_ns ? -1 : 1;
    return (left->execs < right->execs) - (left->execs > right->execs);
}

static bool needs_sweep(const struct process_names *process)
{
    return process->bytes > process->live_bytes + process->live_bytes / 2 + SWEEP_SLACK_BYTES ||
           process->bytes > MAX_PROCESS_BYTES;
}

bool sent_names_mark_exited(struct sent_names *names)
{
    warn_of(name_inbox_drain(&names->inbox));
    struct process_names **processes = names->processes.items;
    if (names->processes.count > 1)
        qsort(processes, names->processes.count, sizeof *processes, compare_holders);
    bool found = false;
    for (size_t i = 0; i < names->processes.count; i++) {
        uint32_t pid = processes[i]->key.pid;
        bool is_replaced = i > 0 && processes[i - 1]->key.pid == pid;
        processes[i]->is_marked = is_replaced || (kill((pid_t)pid, 0) != 0 && errno == ESRCH);
        found |= processes[i]->is_marked || processes[i]->has_stale || needs_sweep(processes[i]);
    }
    return found;
}

typedef ARRAY(struct name *) name_array;

static struct name *visited_name(const void *node, VISIT visit)
{
    return visit == postorder || visit == leaf ? *(struct name *const *)node : NULL;
}

static void mark_stale(const void *node, VISIT visit, void *context)
{
    const struct sent_names *names = context;
    struct name *name = visited_name(node, visit);
    if (!name)
        return;
    name->is_stale = true;
    bpf_map_delete_elem(names->sent_fd, &name->key);
}

/* Without memory for the list, a name stays until the next sweep. */
static void list_if_stale(const void *node, VISIT visit, void *stale)
{
    struct name *name = visited_name(node, visit);
    if (name && name->is_stale)
        (void)ARRAY_PUSH((name_array *)stale, name);
}

static void release_name(struct sent_names *names, const struct name *name)
{
    text_pool_release(&names->texts, name->text);
    names->count--;
}

static void forget_stale(struct sent_names *names, struct process_names *process)
{
    name_array stale = {0};
    twalk_r(process->tree, list_if_stale, &stale);
    for (size_t i = 0; i < stale.count; i++) {
        struct name *name = stale.items[i];
        /* A program may have sent it just before the mark, and noted that just after. */
        if (bpf_map_delete_elem(names->sent_fd, &name->key) == 0)
            continue;
        tdelete(name, &process->tree, compare_names);
        process->bytes -= name->bytes;
        release_name(names, name);
        free(name);
    }
    free((void *)stale.items);
}

static void sweep(struct sent_names *names, struct process_names *process)
{
    if (process->has_stale) {
        forget_stale(names, process);
        /* What came since the mark has yet to show that it is still in use. */
        process->live_bytes = process->resent_bytes;
    }
    process->resent_bytes = 0;
    process->has_stale = needs_sweep(process);
    if (process->has_stale)
        twalk_r(process->tree, mark_stale, names);
}

static void forget_name(const void *node, VISIT visit, void *context)
{
    struct sent_names *names = context;
    const struct name *name = visited_name(node, visit);
    if (!name)
        return;
    bpf_map_delete_elem(names->sent_fd, &name->key);
    release_name(names, name);
}

void sent_names_forget_marked(struct sent_names *names)
{
    warn_of(name_inbox_drain(&names->inbox));
    size_t kept = 0;
    for (size_t i = 0; i < names->processes.count; i++) {
        struct process_names *process = names->processes.items[i];
        if (!process->is_marked) {
            sweep(names, process);
            names->processes.items[kept++] = process;
            continue;
        }
        twalk_r(process->tree, forget_name, names);
        tdelete(process, &names->tree, compare_processes);
        free_process(process);
    }
    names->processes.count = kept;
}
