/*
 * A tapvm_thread shows its stack in three ways. While it is blocked, the watcher takes its lock and
 * reads the frames, which cannot change before the thread has that lock again. While it runs, it is
 * asked, and records them itself. And a sampler in the kernel follows `innermost` at any moment.
 */
#include "probes/core/guest_stack.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/fork_guard.h"
#include "probes/core/instrumenter.h"
#include "probes/core/sampled_stack.h"

struct tapvm_thread {
    struct sampled_stack sampled; /* first, so that `outer` leads to a thread */
    tapvm_stack_reader *read_stack;
    void *stack;
    pthread_t owner;
    LIST_ENTRY(tapvm_thread) link; /* under threads_lock */
    atomic_bool is_asked;

    /* The owner writes these under `lock`. */
    pthread_mutex_t lock;
    tapvm_stack_report report;
    tapvm_place *answer; /* NULL until it is first asked */
};

/* Taken before a thread's own. */
static pthread_mutex_t threads_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, tapvm_thread) threads;

/* Of this OS thread's that are not idle. Initial-exec, so that it is as far from every `fs`. */
static __thread tapvm_thread *volatile innermost __attribute__((tls_model("initial-exec")));

/* The other threads are gone, perhaps with their locks, and libc will reuse their stacks. */
static void forget_other_threads(void *unused)
{
    (void)unused;
    tapvm_thread *thread;
    LIST_FOREACH(thread, &threads, link) {
        pthread_mutex_init(&thread->lock, NULL);
        if (pthread_equal(thread->owner, pthread_self()))
            thread->report.thread = (uint32_t)gettid();
        else
            thread->report.state = TAPVM_THREAD_IDLE;
    }
}

STATIC_FORK_GUARD(.mutex = &threads_lock, .in_child = forget_other_threads)

size_t stack_read_places(tapvm_stack_reader *read, void *stack, tapvm_place *places, size_t most,
                         bool *is_cut)
{
    *is_cut = false;
    if (!read || !stack || most == 0)
        return 0;
    tapvm_caller frames[most];
    memset(frames, 0, sizeof frames);
    size_t count = read(stack, frames, most, is_cut);
    for (size_t i = 0; i < count; i++)
        places[i] =
            (tapvm_place){tapvm_function_id(frames[i].function), frames[i].offset, frames[i].tier};
    return count;
}

long long thread_chain_offset(void)
{
    return (intptr_t)&innermost - (intptr_t)__builtin_thread_pointer();
}

tapvm_error *tapvm_thread_new(tapvm_instrumenter *instrumenter, void *stack, tapvm_thread **thread)
{
    const tapvm_runtime *runtime = &instrumenter->runtime;
    *thread = NULL;
    if (!stack || !runtime->read_stack || !runtime->ask_for_stacks)
        return usage_error("a tapvm_thread needs a stack, and a tapvm_runtime with read_stack and "
                           "ask_for_stacks");
    tapvm_thread *made = malloc(sizeof *made);
    if (!made)
        return error_out_of_memory();
    const tapvm_frame_chain *chain = &instrumenter->frame_chain;
    *made = (tapvm_thread){
        .sampled = {.top = chain->size ? (uintptr_t)stack + chain->stack_top : 0,
                    .frame_caller = chain->frame_caller,
                    .frame_function = chain->frame_function,
                    .frame_position = chain->frame_position,
                    .function_id = chain->function_id},
        .read_stack = runtime->read_stack,
        .stack = stack,
        .owner = pthread_self(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .report = {.size = sizeof made->report,
                   .thread = (uint32_t)gettid(),
                   .since_ns = coarse_now_ns(),
                   .host_module = "",
                   .host_call = ""},
    };
    pthread_mutex_lock(&threads_lock);
    LIST_INSERT_HEAD(&threads, made, link);
    pthread_mutex_unlock(&threads_lock);
    *thread = made;
    return NULL;
}

static tapvm_thread *outer_of(const tapvm_thread *thread)
{
    return (tapvm_thread *)(uintptr_t)thread->sampled.outer;
}

static void link_for_samplers(tapvm_thread *thread)
{
    thread->sampled.outer = (uintptr_t)innermost;
    thread->sampled.native_stack = (uintptr_t)__builtin_frame_address(0);
    atomic_signal_fence(memory_order_release);
    innermost = thread;
}

/* Coroutines of the host's may leave in another order than they came. */
static void unlink_for_samplers(tapvm_thread *thread)
{
    if (innermost == thread)
        innermost = outer_of(thread);
    for (tapvm_thread *inner = innermost; inner; inner = outer_of(inner))
        if (outer_of(inner) == thread)
            inner->sampled.outer = thread->sampled.outer;
}

void tapvm_thread_free(tapvm_thread *thread)
{
    if (!thread)
        return;
    unlink_for_samplers(thread);
    pthread_mutex_lock(&threads_lock);
    LIST_REMOVE(thread, link);
    pthread_mutex_unlock(&threads_lock);
    pthread_mutex_destroy(&thread->lock);
    free(thread->answer);
    free(thread);
}

bool thread_record_is_idle(const tapvm_thread *thread)
{
    return thread->report.state == TAPVM_THREAD_IDLE;
}

void thread_record_set_state(tapvm_thread *thread, tapvm_thread_state state,
                             const char *host_module, const char *host_call)
{
    bool is_blocked = state == TAPVM_THREAD_BLOCKED;
    thread->sampled.host_call = is_blocked ? (uintptr_t)(host_call ? host_call : "host") : 0;
    if (state == TAPVM_THREAD_IDLE)
        unlink_for_samplers(thread);
    else if (thread_record_is_idle(thread))
        link_for_samplers(thread);

    pthread_mutex_lock(&thread->lock);
    thread->report.state = state;
    thread->report.native_stack = is_blocked ? thread->sampled.native_stack : 0;
    thread->report.since_ns = coarse_now_ns();
    thread->report.host_module = is_blocked && host_module ? host_module : "";
    thread->report.host_call = is_blocked && host_call ? host_call : "";
    pthread_mutex_unlock(&thread->lock);
}

void tapvm_thread_answer(tapvm_thread *thread)
{
    if (!thread->is_asked || !atomic_exchange(&thread->is_asked, false))
        return;
    pthread_mutex_lock(&thread->lock);
    if (!thread->answer)
        thread->answer = calloc(TAPVM_MAX_STACK_FRAMES, sizeof *thread->answer);
    if (thread->answer) {
        tapvm_stack_report *report = &thread->report;
        report->frames = thread->answer;
        report->frame_count =
            (uint32_t)stack_read_places(thread->read_stack, thread->stack, thread->answer,
                                        TAPVM_MAX_STACK_FRAMES, &report->is_cut);
        report->answered_ns = now_ns();
    }
    pthread_mutex_unlock(&thread->lock);
}

void thread_records_ask(void)
{
    pthread_mutex_lock(&threads_lock);
    tapvm_thread *thread;
    LIST_FOREACH(thread, &threads, link)
        thread->is_asked = true;
    pthread_mutex_unlock(&threads_lock);
}

void thread_records_visit(uint32_t most_frames, tapvm_stack_visitor *visit, void *data)
{
    tapvm_place frames[TAPVM_MAX_STACK_FRAMES];
    pthread_mutex_lock(&threads_lock);
    tapvm_thread *thread;
    LIST_FOREACH(thread, &threads, link) {
        pthread_mutex_lock(&thread->lock);
        tapvm_stack_report report = thread->report;
        if (report.state != TAPVM_THREAD_RUNNING) {
            void *stack = report.state == TAPVM_THREAD_BLOCKED ? thread->stack : NULL;
            report.frames = frames;
            report.frame_count = (uint32_t)stack_read_places(thread->read_stack, stack, frames,
                                                             most_frames, &report.is_cut);
        }
        visit(data, &report);
        pthread_mutex_unlock(&thread->lock);
    }
    pthread_mutex_unlock(&threads_lock);
}
