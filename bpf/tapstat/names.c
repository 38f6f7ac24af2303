/* Keeps names in a tree for each process: a target cannot choose ids that make a tree slow. */
#include "bpf/tapstat/names.h"

#include "bpf/tapstat/message.h"
#include "bpf/tapstat/ring.h"
#include "probes/support/array.h"
#include "probes/support/error.h"
#include "probes/support/text.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <search.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define MAX_PROCESS_BYTES (64 << 20)
#define MAX_TOTAL_BYTES (512 << 20)
#define CUT_MARK "..."

struct name {
    struct name_key key;
    char text[];
};

struct process_names {
    struct process_key key;
    void *tree; /* of struct name */
    size_t bytes;
    bool is_marked;
};

struct names {
    struct ring *ring;
    int sent_fd;
    void *tree;                              /* of struct process_names */
    ARRAY(struct process_names *) processes; /* the same ones */
    size_t bytes;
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

static struct process_names *find_process(struct names *names, const struct process_key *key)
{
    struct process_names **found = tfind(key, &names->tree, compare_processes);
    return found ? *found : NULL;
}

static struct name *find_name(struct names *names, const struct name_key *key)
{
    struct process_names *process = find_process(names, &key->process);
    struct name **found = process ? tfind(key, &process->tree, compare_names) : NULL;
    return found ? *found : NULL;
}

static struct process_names *find_or_add_process(struct names *names, const struct process_key *key)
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

static struct name *make_name(const struct name_record *record, size_t *bytes)
{
    char *text = text_printable(record->text, record->size);
    if (!text)
        return NULL;
    bool is_cut = record->size > MAX_NAME_BYTES;
    /* The end of a cut name may be half a character, which has become up to three escapes. */
    size_t size = is_cut ? text_fitting_size(text, MAX_NAME_BYTES - 3) : strlen(text);
    *bytes = sizeof(struct name) + size + sizeof CUT_MARK;
    struct name *name = malloc(*bytes);
    if (name) {
        name->key = record->key;
        stpcpy(mempcpy(name->text, text, size), is_cut ? CUT_MARK : "");
    }
    free(text);
    return name;
}

/* `process` may be NULL. */
static bool has_room(const struct names *names, const struct process_names *process)
{
    return names->bytes <= MAX_TOTAL_BYTES && (!process || process->bytes <= MAX_PROCESS_BYTES);
}

static void refuse_name(struct names *names, const struct name_key *key)
{
    if (!names->has_warned)
        message("warning: process %u sends more names than tapstat keeps; the rest are 'unknown'",
                key->process.pid);
    names->has_warned = true;
    /* Only the names that are kept are removed when their process exits. */
    bpf_map_delete_elem(names->sent_fd, key);
}

static tapvm_error *keep_name(void *context, const void *bytes, size_t size)
{
    (void)size;
    struct names *names = context;
    const struct name_record *record = bytes;
    if (find_name(names, &record->key))
        return NULL;
    struct process_names *process = find_or_add_process(names, &record->key.process);
    if (!process)
        return error_out_of_memory();
    if (!has_room(names, process)) {
        refuse_name(names, &record->key);
        return NULL;
    }
    size_t name_bytes;
    struct name *name = make_name(record, &name_bytes);
    if (!name || !tsearch(name, &process->tree, compare_names)) {
        free(name);
        return error_out_of_memory();
    }
    process->bytes += name_bytes;
    names->bytes += name_bytes;
    return NULL;
}

tapvm_error *names_open(struct loop *loop, const struct bpf_object *object, struct names **names)
{
    *names = calloc(1, sizeof **names);
    if (!*names)
        return error_out_of_memory();
    (*names)->sent_fd = bpf_object__find_map_fd_by_name(object, "names_sent");
    return ring_open(loop, bpf_object__find_map_by_name(object, "name_ring"), keep_name, *names,
                     &(*names)->ring);
}

static void free_process(void *item)
{
    struct process_names *process = item;
    tdestroy(process->tree, free);
    free(process);
}

void names_free(struct names *names)
{
    if (!names)
        return;
    ring_free(names->ring);
    tdestroy(names->tree, free_process);
    free(names->processes.items);
    free(names);
}

const char *names_find(struct names *names, const struct process_key *process, enum name_kind kind,
                       uint64_t id)
{
    struct name_key key = {.process = *process, .id = id, .kind = kind};
    struct name *name = find_name(names, &key);
    /* Else a flood of refused names would cost a whole drain for each one that is looked up. */
    if (!name && has_room(names, find_process(names, process))) {
        warn_of(ring_drain(names->ring));
        name = find_name(names, &key);
    }
    return name ? name->text : "unknown";
}

const char *names_find_text(struct names *names, const struct process_key *process, uint64_t id)
{
    return id ? names_find(names, process, NAME_TEXT, id) : "";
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

bool names_mark_exited(struct names *names)
{
    struct process_names **processes = names->processes.items;
    if (names->processes.count > 1)
        qsort(processes, names->processes.count, sizeof *processes, compare_holders);
    bool found = false;
    for (size_t i = 0; i < names->processes.count; i++) {
        uint32_t pid = processes[i]->key.pid;
        bool is_replaced = i > 0 && processes[i - 1]->key.pid == pid;
        processes[i]->is_marked = is_replaced || (kill((pid_t)pid, 0) != 0 && errno == ESRCH);
        found |= processes[i]->is_marked;
    }
    return found;
}

static void forget_in_kernel(const void *node, VISIT visit, void *context)
{
    const struct names *names = context;
    const struct name *name = *(struct name *const *)node;
    if (visit == postorder || visit == leaf)
        bpf_map_delete_elem(names->sent_fd, &name->key);
}

void names_forget_marked(struct names *names)
{
    size_t kept = 0;
    for (size_t i = 0; i < names->processes.count; i++) {
        struct process_names *process = names->processes.items[i];
        if (!process->is_marked) {
            names->processes.items[kept++] = process;
            continue;
        }
        twalk_r(process->tree, forget_in_kernel, names);
        tdelete(process, &names->tree, compare_processes);
        names->bytes -= process->bytes;
        free_process(process);
    }
    names->processes.count = kept;
}
