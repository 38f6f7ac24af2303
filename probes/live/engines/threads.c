/* Gathers the engines' stacks, and joins those that belong to one thread. */
#include "probes/live/engines/threads.h"

#include "probes/base/clock.h"
#include "probes/base/sized_struct.h"
#include "probes/core/guest_stack.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/live/engines/engines.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void threads_ask_for_stacks(void)
{
    thread_records_ask();
    for (size_t i = 0; engines_at(i); i++) {
        const tapvm_runtime *runtime = instrumenter_runtime(engines_at(i));
        if (runtime->ask_for_stacks)
            runtime->ask_for_stacks(instrumenter_engine(engines_at(i)));
    }
}

static void thread_free(struct guest_thread *thread)
{
    free(thread->host_module);
    free(thread->host_call);
    free(thread->frames.items);
}

static void add_frames(struct guest_threads *threads, struct guest_thread *thread,
                       const tapvm_place *frames, size_t count, bool is_cut)
{
    for (size_t i = 0; i < count && !thread->is_cut; i++) {
        if (thread->frames.count == threads->most_frames)
            thread->is_cut = true;
        else if (!ARRAY_PUSH(&thread->frames, frames[i]))
            threads->failed = true;
    }
    thread->is_cut |= is_cut;
}

static void add_stack(void *data, const tapvm_stack_report *given)
{
    struct guest_threads *threads = data;
    tapvm_stack_report report;
    sized_copy(&report, sizeof report, given, given->size);
    struct guest_thread thread = {.thread = report.thread,
                                  .state = report.state,
                                  .since_ns = report.since_ns,
                                  .answered_ns = report.answered_ns,
                                  .wait = report.wait,
                                  .native_stack = report.native_stack,
                                  .has_tasks = report.has_tasks,
                                  .task = report.task,
                                  .host_module = strdup(report.host_module),
                                  .host_call = strdup(report.host_call)};
    add_frames(threads, &thread, report.frames, report.frame_count, report.is_cut);
    if (!thread.host_module || !thread.host_call || !ARRAY_PUSH(&threads->list, thread)) {
        thread_free(&thread);
        threads->failed = true;
    }
}

/* A host call may call into another store or language. That is running, or blocked deeper. */
static int innermost_first(const void *left_item, const void *right_item)
{
    const struct guest_thread *left = left_item;
    const struct guest_thread *right = right_item;
    if (left->thread != right->thread)
        return ASCENDING(left->thread, right->thread);
    if (left->state != right->state)
        return ASCENDING(right->state, left->state);
    if (left->native_stack != right->native_stack)
        return ASCENDING(left->native_stack, right->native_stack);
    return ASCENDING(right->since_ns, left->since_ns);
}

/* A store outlasts the thread that last ran it. */
static bool has_exited(const struct guest_thread *thread)
{
    return thread->state == TAPVM_THREAD_IDLE && tgkill(getpid(), (pid_t)thread->thread, 0) != 0 &&
           errno == ESRCH;
}

static void join_stacks(struct guest_threads *threads)
{
    struct guest_thread *items = threads->list.items;
    size_t kept = 0;
    qsort(items, threads->list.count, sizeof *items, innermost_first);
    for (size_t i = 0; i < threads->list.count; i++) {
        struct guest_thread stack = items[i];
        bool is_outer = kept > 0 && items[kept - 1].thread == stack.thread;
        if (is_outer)
            add_frames(threads, &items[kept - 1], stack.frames.items, stack.frames.count,
                       stack.is_cut);
        if (is_outer || has_exited(&stack))
            thread_free(&stack);
        else
            items[kept++] = stack;
    }
    threads->list.count = kept;
}

struct guest_threads threads_take(uint32_t most_frames)
{
    struct guest_threads threads = {.most_frames = most_frames};
    for (size_t i = 0; engines_at(i); i++) {
        const tapvm_runtime *runtime = instrumenter_runtime(engines_at(i));
        if (runtime->visit_stacks)
            runtime->visit_stacks(instrumenter_engine(engines_at(i)), most_frames, add_stack,
                                  &threads);
    }
    thread_records_visit(most_frames, add_stack, &threads);
    if (threads.list.items)
        join_stacks(&threads);
    return threads;
}

void threads_free(struct guest_threads *threads)
{
    for (size_t i = 0; i < threads->list.count; i++)
        thread_free(&threads->list.items[i]);
    free(threads->list.items);
}

const char *thread_state_name(tapvm_thread_state state)
{
    static const char *const names[] = {[TAPVM_THREAD_IDLE] = "idle",
                                        [TAPVM_THREAD_BLOCKED] = "blocked",
                                        [TAPVM_THREAD_RUNNING] = "running"};
    return names[state];
}

uint64_t thread_age_ns(const struct guest_thread *thread)
{
    return coarse_now_ns() - thread->since_ns;
}
