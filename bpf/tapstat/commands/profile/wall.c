/* Samples threads through the control channel. */
#include "bpf/tapstat/commands/profile/wall.h"

#include "bpf/programs/captures.h"
#include "bpf/tapstat/target/waited_addresses.h"
#include "probes/base/error.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#define MAX_RUNNING_THREADS (1 << 16)

struct running_thread {
    struct thread_key key;
    uint64_t ticks, cpu_samples;
    json_t *labels; /* its process's */
};

static struct running_thread *running_thread(struct wall *wall, struct thread_key key)
{
    return set_add_within(&wall->running, MAX_RUNNING_THREADS, &key, sizeof key,
                          sizeof(struct running_thread));
}

static void add_ticks(struct wall *wall, const struct target *target,
                      const struct thread_snapshot *thread, uint64_t ticks)
{
    struct thread_key key = {(uint32_t)target->process->pid, thread->id};
    if (thread_is(thread, "running")) {
        struct running_thread *running = running_thread(wall, key);
        if (!running)
            return;
        running->ticks += ticks;
        if (!running->labels)
            running->labels = json_incref((json_t *)target_labels_for(target, wall->start, NULL));
        return;
    }
    /* Go's scheduler blocks when all goroutines wait, and they have samples of their own. */
    if (thread->is_go && !thread->goroutine && thread_is(thread, "blocked") &&
        goroutine_wall_has_waiting(&wall->goroutines, key))
        return;
    const struct frame_name *innermost = thread->frames.count ? thread->frames.items[0] : NULL;
    struct stack_owner owner = {key, thread->goroutine,
                                target_labels_for(target, wall->start, innermost)};
    struct path path = {.tree = wall->tree};
    path_add_owner(&path, &wall->start->groups, owner, thread->is_truncated);
    for (size_t i = thread->frames.count; i-- > 0;)
        path_add_frame(&path, thread->frames.items[i]);
    char address[ADDRESS_LABEL_SIZE];
    if (thread->wait.bytes)
        path_add_label(&path, "waiting on %s", waited_address_label(thread, address));
    else if (thread_is(thread, "idle"))
        path_add_label(&path, "idle");
    else
        path_add_host(&path, thread->host_call);
    path_count(&path, ticks);
}

/* Adds the ids of the process's threads that are in a matching request now. */
static tapvm_error *find_serving(const struct wall *wall, pid_t pid, struct set *threads)
{
    int map = bpf_map__fd(wall->serving_threads);
    /* A key that goes meanwhile starts the walk again, so it needs a bound. */
    uint32_t left = bpf_map__max_entries(wall->serving_threads);
    uint64_t key;
    for (void *last = NULL; left-- > 0 && bpf_map_get_next_key(map, last, &key) == 0; last = &key) {
        struct serving_thread found;
        if (bpf_map_lookup_elem(map, &key, &found) == 0 && found.pid == (uint32_t)pid &&
            !set_add(threads, &found.thread, sizeof found.thread, sizeof found.thread))
            return error_out_of_memory();
    }
    return NULL;
}

tapvm_error *wall_tick(struct wall *wall, struct target *target, uint64_t ticks)
{
    struct snapshot snapshot = {.names = &target->addresses.names};
    struct set before = {0}, after = {0};
    pid_t pid = target->process->pid;
    /* On both sides of the snapshot, so that no thread is shown as it was between requests. */
    tapvm_error *error = wall->serving_threads ? find_serving(wall, pid, &before) : NULL;
    if (!error && (!wall->serving_threads || before.count > 0))
        error = snapshot_take(&snapshot, target->process);
    if (!error && before.count > 0)
        error = find_serving(wall, pid, &after);
    if (!error)
        error = frame_names_fetch(snapshot.names, target->process);
    if (!error)
        waited_addresses_name(&snapshot, target->process);
    for (size_t i = 0; !error && i < snapshot.threads.count; i++) {
        const struct thread_snapshot *thread = &snapshot.threads.items[i];
        if (wall->serving_threads && !(set_find(&before, &thread->id, sizeof thread->id) &&
                                       set_find(&after, &thread->id, sizeof thread->id)))
            continue;
        if (thread->is_go)
            error = goroutine_wall_tick(&wall->goroutines, target, thread->id, ticks);
        add_ticks(wall, target, thread, ticks);
    }
    set_clear(&before);
    set_clear(&after);
    snapshot_free(&snapshot);
    return error;
}

void wall_note_cpu_samples(struct wall *wall, struct thread_key thread, uint64_t samples)
{
    struct running_thread *running = running_thread(wall, thread);
    if (running)
        running->cpu_samples += samples;
}

void wall_settle(struct wall *wall)
{
    for (size_t i = 0; i < wall->running.count; i++) {
        const struct running_thread *thread = wall->running.items[i];
        /* The two clocks are out of step, so they differ by one even when nothing waits. */
        if (thread->ticks <= thread->cpu_samples + 1)
            continue;
        struct path path = {.tree = wall->tree};
        path_add_owner(&path, &wall->start->groups,
                       (struct stack_owner){.thread = thread->key, .labels = thread->labels},
                       false);
        path_add_label(&path, "waiting for a CPU");
        path_count(&path, thread->ticks - thread->cpu_samples);
    }
    wall_clear(wall);
}

void wall_clear(struct wall *wall)
{
    for (size_t i = 0; i < wall->running.count; i++)
        json_decref(((struct running_thread *)wall->running.items[i])->labels);
    set_clear(&wall->running);
    goroutine_wall_clear(&wall->goroutines);
}
