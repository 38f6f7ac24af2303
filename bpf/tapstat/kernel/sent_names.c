/*
 * Keeps a set of names for each process, and one copy of each text for all of them.
 *
 * No probe says that a module is gone, so names are collected like garbage. When they have grown
 * enough, all are marked stale and removed from the kernel's `names_sent`. A program that needs one
 * after that sends it again, which clears the mark. By the next round the command has used up every
 * key and event from before, so the names that are still stale can go.
 */
#include "bpf/tapstat/kernel/sent_names.h"

#include "bpf/tapstat/kernel/name_inbox.h"
#include "bpf/tapstat/os/module_warning.h"
#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/intern.h"
#include "probes/base/text.h"
#include "probes/command/message.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define MAX_PROCESS_BYTES (64 << 20)
#define MAX_TOTAL_BYTES (512 << 20)
/* A name apart from its text: roughly its struct and its place in a set. */
#define NAME_BYTES 96
/* A sweep has every name in use sent again, so it waits until they have grown by half and this. */
#define SWEEP_SLACK_BYTES (256 << 10)
/* A drain can take milliseconds, so those that find nothing get this share of the time at most. */
#define FRUITLESS_DRAIN_SHARE 10
#define CUT_MARK "..."

struct name {
    struct name_key key;
    const char *text; /* interned, so a module that is loaded again adds no text */
    uint32_t bytes;   /* what its process was charged for it */
    bool is_stale;
    bool is_complete; /* of a function: its other spelling has arrived, if it has one */
};

struct process_names {
    struct process_key key;
    struct set names; /* of struct name */
    size_t bytes;
    size_t live_bytes;      /* of the stale names that were sent again in the last sweep */
    size_t resent_bytes;    /* likewise, in the one under way */
    uint64_t next_drain_ns; /* for a name that is missing */
    bool is_marked, has_stale;
};

struct sent_names {
    struct name_inbox inbox;
    int sent_fd;
    struct set processes; /* of struct process_names */
    struct set texts;
    size_t count;
    bool has_warned;
    name_override *override;
    void *override_context;
};

static struct process_names *find_process(struct sent_names *names, const struct process_key *key)
{
    return set_find(&names->processes, key, sizeof *key);
}

static struct name *find_name(struct sent_names *names, const struct name_key *key)
{
    struct process_names *process = find_process(names, &key->process);
    return process ? set_find(&process->names, key, sizeof *key) : NULL;
}

/* NULL without memory. */
static const char *hold_text(struct set *texts, const char *bytes, size_t size)
{
    char *text = text_printable(bytes, size);
    if (!text)
        return NULL;
    /* The end of a cut name may be half a character, which has become up to three escapes. */
    if (size > MAX_NAME_BYTES)
        memcpy(text + text_fitting_size(text, MAX_NAME_BYTES - 3), CUT_MARK, sizeof CUT_MARK);
    const char *held = intern(texts, text);
    free(text);
    return held;
}

static size_t text_bytes(const struct sent_names *names)
{
    return names->texts.bytes - names->texts.count * SET_OVERHEAD_BYTES;
}

/* `process` may be NULL. */
static bool has_room(const struct sent_names *names, const struct process_names *process)
{
    return names->count * NAME_BYTES + text_bytes(names) <= MAX_TOTAL_BYTES &&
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

static void show_warning(struct sent_names *names, const struct name *warning)
{
    struct name_key key = {warning->key.process, warning->key.id, NAME_MODULE};
    const struct name *module = find_name(names, &key);
    warn_of_module(module ? module->text : "unknown", warning->text);
}

static tapvm_error *keep_name(void *context, const struct name_key *key, const char *text,
                              size_t size)
{
    struct sent_names *names = context;
    struct process_names *process =
        set_add(&names->processes, &key->process, sizeof key->process, sizeof *process);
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
    size_t bytes_before = text_bytes(names);
    const char *held = hold_text(&names->texts, text, size);
    name = held ? set_add(&process->names, key, sizeof *key, sizeof *name) : NULL;
    if (!name) {
        set_release(&names->texts, held);
        return error_out_of_memory();
    }
    name->text = held;
    name->bytes = (uint32_t)(NAME_BYTES + text_bytes(names) - bytes_before);
    process->bytes += name->bytes;
    names->count++;
    if (key->kind == NAME_CALLS_WARNING || key->kind == NAME_SOURCE_WARNING)
        show_warning(names, name);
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

void sent_names_free(struct sent_names *names)
{
    if (!names)
        return;
    name_inbox_close(&names->inbox);
    for (size_t i = 0; i < names->processes.count; i++)
        set_clear(&((struct process_names *)names->processes.items[i])->names);
    set_clear(&names->processes);
    set_clear(&names->texts);
    free(names);
}

/* The name may still be on its way. A flood of lost ones must not cost a drain for each. */
static const struct name *wait_for_name(struct sent_names *names, const struct name_key *key)
{
    struct process_names *process = find_process(names, &key->process);
    uint64_t start_ns = now_ns();
    if (!has_room(names, process) || (process && start_ns < process->next_drain_ns))
        return NULL;
    warn_of(name_inbox_drain(&names->inbox));
    const struct name *name = find_name(names, key);
    if (!name && process)
        process->next_drain_ns = start_ns + FRUITLESS_DRAIN_SHARE * (now_ns() - start_ns);
    return name;
}

void sent_names_override(struct sent_names *names, name_override *override, void *context)
{
    names->override = override;
    names->override_context = context;
}

const char *sent_names_find(struct sent_names *names, const struct process_key *process,
                            enum name_kind kind, uint64_t id)
{
    struct name_key key = {.process = *process, .id = id, .kind = kind};
    const char *better = names->override ? names->override(names->override_context, &key) : NULL;
    if (better)
        return better;
    const struct name *name = find_name(names, &key) ?: wait_for_name(names, &key);
    return name ? name->text : "unknown";
}

const char *sent_names_find_source_name(struct sent_names *names, const struct process_key *process,
                                        uint64_t id)
{
    struct name_key key = {.process = *process, .id = id, .kind = NAME_FUNCTION};
    struct name *function = find_name(names, &key);
    if (function ? !function->is_complete : has_room(names, find_process(names, process)))
        warn_of(name_inbox_drain(&names->inbox));
    if (function)
        function->is_complete = true;
    key.kind = NAME_IN_SOURCE;
    const struct name *name = find_name(names, &key);
    return name ? name->text : NULL;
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
        return ASCENDING(left->pid, right->pid);
    if (left->start_ns != right->start_ns)
        return ASCENDING(right->start_ns, left->start_ns);
    return ASCENDING(right->execs, left->execs);
}

static bool needs_sweep(const struct process_names *process)
{
    return process->bytes > process->live_bytes + process->live_bytes / 2 + SWEEP_SLACK_BYTES ||
           process->bytes > MAX_PROCESS_BYTES;
}

bool sent_names_mark_exited(struct sent_names *names)
{
    warn_of(name_inbox_drain(&names->inbox));
    ARRAY_SORT(&names->processes, compare_holders);
    bool found = false;
    const struct process_names *previous = NULL;
    for (size_t i = 0; i < names->processes.count; i++) {
        struct process_names *process = names->processes.items[i];
        uint32_t pid = process->key.pid;
        bool is_replaced = previous && previous->key.pid == pid;
        process->is_marked = is_replaced || (kill((pid_t)pid, 0) != 0 && errno == ESRCH);
        found |= process->is_marked || process->has_stale || needs_sweep(process);
        previous = process;
    }
    return found;
}

static void forget_stale(struct sent_names *names, struct process_names *process)
{
    for (size_t i = process->names.count; i-- > 0;) {
        const struct name *name = process->names.items[i];
        /* A program may have sent it just before the mark, and noted that just after. */
        if (!name->is_stale || bpf_map_delete_elem(names->sent_fd, &name->key) == 0)
            continue;
        process->bytes -= name->bytes;
        names->count--;
        set_release(&names->texts, name->text);
        set_remove(&process->names, name);
    }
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
    for (size_t i = 0; process->has_stale && i < process->names.count; i++) {
        struct name *name = process->names.items[i];
        name->is_stale = true;
        bpf_map_delete_elem(names->sent_fd, &name->key);
    }
}

static void forget_process(struct sent_names *names, struct process_names *process)
{
    for (size_t i = 0; i < process->names.count; i++) {
        const struct name *name = process->names.items[i];
        bpf_map_delete_elem(names->sent_fd, &name->key);
        set_release(&names->texts, name->text);
    }
    names->count -= process->names.count;
    set_clear(&process->names);
    set_remove(&names->processes, process);
}

void sent_names_forget_marked(struct sent_names *names)
{
    warn_of(name_inbox_drain(&names->inbox));
    for (size_t i = names->processes.count; i-- > 0;) {
        struct process_names *process = names->processes.items[i];
        if (process->is_marked)
            forget_process(names, process);
        else
            sweep(names, process);
    }
}
