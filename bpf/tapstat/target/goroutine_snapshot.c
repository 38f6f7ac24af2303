/* Reads the pages of the request `goroutines`. Nothing in them is trusted. */
#include "bpf/tapstat/target/goroutine_snapshot.h"

#include "probes/base/error.h"
#include "vm/stack_layout.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <tapvm/runtime.h>

/* An honest VM stops just past its own limits. */
#define MAX_GOROUTINES (2 * MOST_LISTED_GOROUTINES)
#define MAX_FRAMES (2 * MOST_LISTED_GOROUTINE_FRAMES)

static void free_group(struct alike_goroutines *group)
{
    free((void *)group->frames.items);
    free(group->ids.items);
}

void goroutine_snapshot_free(struct goroutine_snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->groups.count; i++)
        free_group(&snapshot->groups.items[i]);
    free(snapshot->groups.items);
    *snapshot = (struct goroutine_snapshot){0};
}

static tapvm_error *add_group(struct goroutine_snapshot *snapshot, const json_t *given,
                              struct frame_names *names)
{
    const json_t *ids = json_object_get(given, "ids"), *frames = json_object_get(given, "frames");
    const json_t *creator = json_array_get(json_object_get(given, "created_by"), 0);
    size_t id_count = json_array_size(ids);
    size_t frame_count = MIN(json_array_size(frames), TAPVM_MAX_STACK_FRAMES);
    if (id_count == 0)
        return NULL;
    snapshot->count += id_count;
    snapshot->frame_count += id_count * frame_count;
    if (snapshot->count > MAX_GOROUTINES || snapshot->frame_count > MAX_FRAMES)
        return tapvm_error_new(TAPVM_ERROR_LIMIT, "it has over %d goroutines or %d frames",
                               MAX_GOROUTINES, MAX_FRAMES);
    const char *state = intern_reply_member(&names->texts, given, "state");
    struct alike_goroutines group = {
        .state = state ? state : "unknown",
        .is_system = json_is_true(json_object_get(given, "system")),
        .is_current = json_is_true(json_object_get(given, "current")),
        .is_truncated = json_is_true(json_object_get(given, "truncated")) ||
                        frame_count < json_array_size(frames),
        .creator = creator ? frame_names_add(names, creator) : NULL,
    };
    if (!ARRAY_RESERVE(&snapshot->groups, snapshot->groups.count + 1) ||
        !ARRAY_RESERVE(&group.frames, frame_count) || !ARRAY_RESERVE(&group.ids, id_count)) {
        free_group(&group);
        return error_out_of_memory();
    }
    for (size_t i = 0; i < frame_count; i++)
        group.frames.items[group.frames.count++] =
            frame_names_add(names, json_array_get(frames, i));
    for (size_t i = 0; i < id_count; i++)
        group.ids.items[group.ids.count++] = (uint64_t)json_integer_value(json_array_get(ids, i));
    snapshot->groups.items[snapshot->groups.count++] = group;
    return NULL;
}

/* Moves *start to the next page, or to 0 after the last. */
static tapvm_error *add_page(struct goroutine_snapshot *snapshot, struct process *process,
                             uint32_t thread, struct frame_names *names, json_int_t *start)
{
    json_t *arguments = json_pack("{sI sI so*}", "thread", (json_int_t)thread, "start", *start,
                                  "since", snapshot->since ? json_integer(snapshot->since) : NULL);
    json_t *reply;
    tapvm_error *error = process_call(process, "goroutines", arguments, &reply);
    if (error)
        return error;
    const json_t *groups = json_object_get(reply, "groups");
    for (size_t i = 0; !error && i < json_array_size(groups); i++)
        error = add_group(snapshot, json_array_get(groups, i), names);
    snapshot->has_answered = json_is_true(json_object_get(reply, "answered"));
    snapshot->since = json_integer_value(json_object_get(reply, "since"));
    snapshot->is_listed = json_is_true(json_object_get(reply, "listed"));
    snapshot->left_out = (uint64_t)json_integer_value(json_object_get(reply, "left_out"));
    snapshot->pause_ns = (uint64_t)json_integer_value(json_object_get(reply, "pause_ns"));
    *start = json_integer_value(json_object_get(reply, "next"));
    json_decref(reply);
    return error;
}

static int flags_of(const struct alike_goroutines *group)
{
    return group->is_system << 2 | group->is_current << 1 | group->is_truncated;
}

/* Equal texts and frames are equal pointers. */
static int by_likeness(const void *left_item, const void *right_item)
{
    const struct alike_goroutines *left = left_item, *right = right_item;
    uintptr_t lefts[] = {(uintptr_t)flags_of(left), (uintptr_t)left->state,
                         (uintptr_t)left->creator, left->frames.count};
    uintptr_t rights[] = {(uintptr_t)flags_of(right), (uintptr_t)right->state,
                          (uintptr_t)right->creator, right->frames.count};
    int order = memcmp(lefts, rights, sizeof lefts);
    if (order != 0 || left->frames.count == 0)
        return order;
    return memcmp((const void *)left->frames.items, (const void *)right->frames.items,
                  left->frames.count * sizeof *left->frames.items);
}

static int by_id(const void *left, const void *right)
{
    return ASCENDING(*(const uint64_t *)left, *(const uint64_t *)right);
}

static int own_first(const void *left_item, const void *right_item)
{
    const struct alike_goroutines *left = left_item, *right = right_item;
    return left->is_system != right->is_system ? left->is_system - right->is_system
                                               : by_id(left->ids.items, right->ids.items);
}

static bool move_ids(struct alike_goroutines *to, struct alike_goroutines *from)
{
    if (!ARRAY_RESERVE(&to->ids, to->ids.count + from->ids.count))
        return false;
    memcpy(to->ids.items + to->ids.count, from->ids.items, from->ids.count * sizeof(uint64_t));
    to->ids.count += from->ids.count;
    free_group(from);
    return true;
}

/* The VM sends a large group in parts. */
static void merge_and_sort(struct goroutine_snapshot *snapshot)
{
    struct alike_goroutines *groups = snapshot->groups.items;
    size_t kept = 0;
    qsort(groups, snapshot->groups.count, sizeof *groups, by_likeness);
    for (size_t i = 0; i < snapshot->groups.count; i++)
        if (kept == 0 || by_likeness(&groups[kept - 1], &groups[i]) != 0 ||
            !move_ids(&groups[kept - 1], &groups[i]))
            groups[kept++] = groups[i];
    snapshot->groups.count = kept;
    for (size_t i = 0; i < kept; i++)
        qsort(groups[i].ids.items, groups[i].ids.count, sizeof(uint64_t), by_id);
    qsort(groups, kept, sizeof *groups, own_first);
}

tapvm_error *goroutine_snapshot_take(struct goroutine_snapshot *snapshot, struct process *process,
                                     uint32_t thread, struct frame_names *names)
{
    uint64_t first_asked_ns = now_ns();
    json_int_t start = 0;
    tapvm_error *error = add_page(snapshot, process, thread, names, &start);
    while (!error && start != 0) {
        error = check_patience(first_asked_ns);
        if (!error)
            error = add_page(snapshot, process, thread, names, &start);
    }
    if (snapshot->groups.count > 0)
        merge_and_sort(snapshot);
    return error;
}
