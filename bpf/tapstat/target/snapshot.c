/* Reads the pages of the request `stacks`. Nothing in them is trusted. */
#include "bpf/tapstat/target/snapshot.h"

#include "probes/base/error.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <tapvm/runtime.h>

#define MAX_THREADS (1 << 16)
#define MAX_FRAMES (1 << 22)

bool thread_is(const struct thread_snapshot *thread, const char *state)
{
    return strcmp(thread->state, state) == 0;
}

static void drop_threads(struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->threads.count; i++)
        free((void *)snapshot->threads.items[i].frames.items);
    snapshot->threads.count = snapshot->frame_count = 0;
}

void snapshot_free(struct snapshot *snapshot)
{
    drop_threads(snapshot);
    free(snapshot->threads.items);
}

static const char *text_member(struct snapshot *snapshot, const json_t *object, const char *key)
{
    const char *text = intern_reply_member(&snapshot->names->texts, object, key);
    return text ? text : "unknown";
}

static uint64_t number_member(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static tapvm_address_wait read_wait(const json_t *given)
{
    const json_t *timeout = json_object_get(given, "timeout_ns");
    return (tapvm_address_wait){.address = number_member(given, "address"),
                                .expected = number_member(given, "expected"),
                                .timeout_ns = timeout ? json_integer_value(timeout) : -1,
                                .memory = (uint32_t)number_member(given, "memory"),
                                .bytes = (uint32_t)number_member(given, "bytes")};
}

static tapvm_error *add_thread(struct snapshot *snapshot, const json_t *given)
{
    const json_t *frames = json_object_get(given, "frames");
    size_t count = MIN(json_array_size(frames), TAPVM_MAX_STACK_FRAMES);
    snapshot->frame_count += count;
    if (snapshot->threads.count == MAX_THREADS || snapshot->frame_count > MAX_FRAMES)
        return tapvm_error_new(TAPVM_ERROR_LIMIT, "it has over %d threads or %d frames",
                               MAX_THREADS, MAX_FRAMES);
    struct thread_snapshot thread = {
        .id = (uint32_t)number_member(given, "thread"),
        .state = text_member(snapshot, given, "state"),
        .host_call = text_member(snapshot, given, "host_call"),
        .import_module = text_member(snapshot, given, "import_module"),
        .age_ns = number_member(given, "age_ns"),
        .has_answered = json_is_true(json_object_get(given, "answered")),
        .is_go = json_object_get(given, "goroutine") != NULL,
        .goroutine = number_member(given, "goroutine"),
        .wait = read_wait(json_object_get(given, "wait")),
        .is_truncated =
            json_is_true(json_object_get(given, "truncated")) || count < json_array_size(frames),
    };
    if (!ARRAY_RESERVE(&snapshot->threads, snapshot->threads.count + 1) ||
        !ARRAY_RESERVE(&thread.frames, count))
        return error_out_of_memory();
    for (size_t i = 0; i < count; i++)
        thread.frames.items[thread.frames.count++] =
            frame_names_add(snapshot->names, json_array_get(frames, i));
    snapshot->threads.items[snapshot->threads.count++] = thread;
    return NULL;
}

/* Moves *start to the next page, or to 0 after the last. */
static tapvm_error *add_page(struct snapshot *snapshot, struct process *process, json_int_t *start)
{
    json_t *arguments =
        json_pack("{sI sb so*}", "start", *start, "ask", snapshot->asks_running && *start == 0,
                  "since", snapshot->since ? json_integer(snapshot->since) : NULL);
    json_t *reply;
    tapvm_error *error = process_call(process, "stacks", arguments, &reply);
    if (error)
        return error;
    const json_t *threads = json_object_get(reply, "threads");
    for (size_t i = 0; !error && i < json_array_size(threads); i++)
        error = add_thread(snapshot, json_array_get(threads, i));
    snapshot->since = json_integer_value(json_object_get(reply, "since"));
    *start = json_integer_value(json_object_get(reply, "next"));
    json_decref(reply);
    return error;
}

tapvm_error *snapshot_take(struct snapshot *snapshot, struct process *process)
{
    drop_threads(snapshot);
    uint64_t first_asked_ns = now_ns();
    json_int_t start = 0;
    tapvm_error *error = add_page(snapshot, process, &start);
    while (!error && start != 0) {
        error = check_patience(first_asked_ns);
        if (!error)
            error = add_page(snapshot, process, &start);
    }
    snapshot->unix_ns = unix_now_ns();
    return error;
}
