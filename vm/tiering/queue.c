/* Orders compilations, and runs them on the compiler threads. */
#include "vm/tiering/queue.h"

#include <malloc.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "probes/base/clock.h"
#include "probes/base/fork_guard.h"
#include "vm/code/arena.h"
#include "vm/code/compiled.h"
#include "vm/tiering/job.h"
#include "vm/tiering/tiering.h"

#define BACKGROUND_NICENESS 10
/* Only a long-lived process assembles twins ahead, and only of code that has stopped improving. */
#define AHEAD_AFTER_START_NS (2 * NS_PER_S)
#define AHEAD_AFTER_QUEUING_NS (200 * NS_PER_MS)
#define RECHECK_NS (20 * NS_PER_MS)
#define NUDGE_NS NS_PER_MS
/*
 * A large program turns thousands of functions hot, one by one. To wake a thread and to seal the
 * code each cost its guest more than the compilation does. So after a job, a thread naps and looks.
 */
#define NAP_NS (NS_PER_MS / 4)
#define NAPS_AFTER_JOB 40
/* What any compilation costs, in bytes of a body. */
#define OVERHEAD_BYTES 400
/* LLVM takes about 2 KB an instruction, and malloc would keep that once it is free. */
#define TRIM_AFTER_IR_SIZE 4000

struct worker {
    const char *name;
    enum urgency first, last;
    pthread_t thread;
    bool is_started;
    bool is_busy;
    bool should_trim;
    uint32_t naps_left;
    struct toolchain toolchain;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    TAILQ_HEAD(, job) jobs; /* the running ones too */
    uint32_t waiting;
    bool is_shut_down, is_forked;
    bool has_tried_llvm;
    struct worker foreground, background;
} queue = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .changed = PTHREAD_COND_INITIALIZER,
    .jobs = TAILQ_HEAD_INITIALIZER(queue.jobs),
    .foreground = {.name = "tapvm-compile", .first = URGENCY_AWAITED, .last = URGENCY_HOT},
    .background = {.name = "tapvm-optimise", .first = URGENCY_OPTIMISING, .last = URGENCY_AHEAD},
};

static void lock(void)
{
    lock_take(&queue.lock, LOCK_QUEUE);
}

static void unlock(void)
{
    lock_release(&queue.lock, LOCK_QUEUE);
}

static void announce(void)
{
    pthread_cond_broadcast(&queue.changed);
}

static void wait_at_most(uint64_t duration_ns)
{
    struct timespec until = timespec_from_ns(now_ns() + duration_ns);
    pthread_cond_clockwait(&queue.changed, &queue.lock, CLOCK_MONOTONIC, &until);
}

static bool is_open(void)
{
    return !queue.is_shut_down && !queue.is_forked;
}

static struct job **place_of(struct function *function, unsigned needs)
{
    return &function->native.jobs[variant_for(needs)];
}

static void remove_job(struct job *job)
{
    struct job **place = place_of(job->recipe.function, job->recipe.needs);
    if (*place == job)
        *place = NULL;
    TAILQ_REMOVE(&queue.jobs, job, link);
    queue.waiting -= !job->is_running;
    announce();
}

static double merit(const struct job *job)
{
    const struct function *function = job->recipe.function;
    return (double)function_heat(function) / (function_body_bytes(function) + OVERHEAD_BYTES);
}

static bool is_due(const struct job *job, uint64_t now)
{
    return job->urgency != URGENCY_AHEAD ||
           (now >= job->queued_ns + AHEAD_AFTER_QUEUING_NS &&
            now >= job->recipe.function->module->engine->started_ns + AHEAD_AFTER_START_NS);
}

static bool has_spare_core(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof(cores), &cores) == 0 && CPU_COUNT(&cores) > 2;
}

/* Sets `has_later` if there is a job that this worker may not start yet. */
static struct job *choose(const struct worker *worker, bool *has_later)
{
    uint64_t now = now_ns();
    struct job *best = NULL;
    bool has_more_urgent = false;
    struct job *job;
    TAILQ_FOREACH(job, &queue.jobs, link) {
        has_more_urgent |= job->urgency < worker->first;
        if (job->is_running || job->urgency < worker->first || job->urgency > worker->last)
            continue;
        /* There can be thousands of these, and a search would take longer than one does. */
        if (job->recipe.level == LEVEL_BASELINE)
            return job;
        if (!is_due(job, now))
            *has_later = true;
        else if (job->urgency == URGENCY_AHEAD) /* which only assembles, and frees much text */
            return job;
        else if (!best || job->urgency < best->urgency ||
                 (job->urgency == best->urgency && merit(job) > merit(best)))
            best = job;
    }
    return has_more_urgent && !has_spare_core() ? NULL : best;
}

static void set_uses_module(struct job *job, bool uses_module)
{
    job->uses_module = uses_module;
    announce();
}

static void seal_code(void)
{
    unlock();
    arena_seal();
    lock();
}

static void run_job(struct worker *worker, struct job *job)
{
    job->is_running = true;
    queue.waiting--;
    set_uses_module(job, true);
    unlock();
    bool has_started = job_start(job, &worker->toolchain);
    lock();
    if (has_started) {
        set_uses_module(job, false);
        unlock();
        job_compile(job);
        lock();
    }
    if (has_started && !job->is_cancelled) {
        set_uses_module(job, true);
        unlock();
        job_end(job);
        lock();
        /* Its place is free for a better version, but it keeps the module loaded meanwhile. */
        *place_of(job->recipe.function, job->recipe.needs) = NULL;
        unlock();
        tiering_plan_ahead(job->recipe.function);
        lock();
    }
    if (!job->is_cancelled)
        remove_job(job);
    bool was_large =
        job->recipe.level == LEVEL_OPTIMISED && job->report.ir_size_before > TRIM_AFTER_IR_SIZE;
    compilation_free(&job->compilation);
    free(job);
    worker->should_trim |= was_large;
    if (worker == &queue.foreground)
        worker->naps_left = NAPS_AFTER_JOB;
    else if (!queue.foreground.naps_left)
        seal_code();
}

static void nap(struct worker *worker)
{
    if (--worker->naps_left)
        wait_at_most(NAP_NS);
    else
        seal_code();
}

static bool nudge(const struct worker *worker)
{
    if (worker->is_busy)
        escape_nudge(worker->thread);
    return worker->is_busy;
}

/* exit() must not run LLVM's destructors under a compilation, which may have minutes to go. */
static void leave_llvm(void)
{
    compiler_shut_down();
    lock();
    if (queue.foreground.is_busy || queue.background.is_busy) {
        escape_begin_nudging();
        while (nudge(&queue.foreground) + nudge(&queue.background) > escape_parked_count())
            wait_at_most(NUDGE_NS);
        escape_end_nudging();
    }
    unlock();
}

/* Loading takes long, so no job is held meanwhile, and a module can be unloaded. */
static void load_llvm(void)
{
    unlock();
    /* Exit handlers run newest first. This one is for an exit in the middle of the load. */
    (void)atexit(leave_llvm);
    job_prepare_optimiser();
    (void)atexit(leave_llvm);
    lock();
    queue.has_tried_llvm = true;
}

static void trim_memory(struct worker *worker)
{
    worker->should_trim = false;
    unlock();
    malloc_trim(0);
    lock();
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    pthread_setname_np(pthread_self(), worker->name);
    lock();
    if (worker == &queue.background) {
        /* First, since others may wait for the dynamic loader's lock, which loading holds. */
        worker->is_busy = true;
        if (is_open() && !queue.has_tried_llvm)
            load_llvm();
        (void)!nice(BACKGROUND_NICENESS);
    }
    while (is_open()) {
        bool has_later = false;
        struct job *job = choose(worker, &has_later);
        worker->is_busy = job;
        if (job && (job->recipe.level == LEVEL_BASELINE || queue.has_tried_llvm))
            run_job(worker, job);
        else if (job)
            load_llvm();
        else if (worker->naps_left)
            nap(worker);
        else if (worker->should_trim)
            trim_memory(worker);
        else if (has_later)
            wait_at_most(RECHECK_NS);
        else
            pthread_cond_wait(&queue.changed, &queue.lock);
    }
    seal_code();
    worker->is_busy = false;
    announce();
    unlock();
    return NULL;
}

/* The fork may have caught LLVM halfway, so once it has had threads, a child does without it. */
static void after_fork_in_child(void *unused)
{
    (void)unused;
    queue.changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    TAILQ_INIT(&queue.jobs);
    queue.foreground.is_busy = queue.background.is_busy = false;
    queue.is_forked = queue.foreground.is_started || queue.background.is_started;
}

STATIC_FORK_GUARD(.mutex = &queue.lock, .in_child = after_fork_in_child)

static bool start_worker(struct worker *worker)
{
    if (worker->is_started)
        return true;
    worker->is_started = compile_start_thread(&worker->thread, work, worker) == 0;
    if (worker->is_started)
        pthread_detach(worker->thread);
    return worker->is_started;
}

/* glibc's hook for C++ thread_local destructors. exit() runs these before any other handler. */
int register_thread_destructor(void (*destructor)(void *), void *object,
                               void *library) __asm__("__cxa_thread_atexit_impl");

static void leave_llvm_on_main_thread(void *unused)
{
    (void)unused;
    leave_llvm();
}

/*
 * LLVM registers destructors while it loads, before there can be an atexit handler that runs ahead
 * of them. Only the main thread can be hooked earlier: its end is the process's.
 * It is first tried at load, because glibc aborts if it has no memory for the hook.
 */
__attribute__((constructor)) void compiler_prepare_for_exit(void)
{
    static atomic_bool is_hooked;
    if (gettid() == getpid() && !atomic_exchange(&is_hooked, true))
        register_thread_destructor(leave_llvm_on_main_thread, NULL, &queue);
}

static void add_job(struct function *function, unsigned needs, enum level level,
                    enum urgency urgency)
{
    struct job *job = calloc(1, sizeof(*job));
    if (!job)
        return;
    job->id = tapvm_new_job_id();
    job->recipe = (struct recipe){.function = function, .needs = needs, .level = level};
    job->urgency = urgency;
    job->queued_ns = now_ns();
    *place_of(function, needs) = job;
    TAILQ_INSERT_TAIL(&queue.jobs, job, link);

    tapvm_compilation event = compilation_event(TAPVM_COMPILE_QUEUED, &job->recipe, job->id);
    event.hotness = function_heat(function);
    event.queue_length = ++queue.waiting;
    compilation_fire(&event);
}

void queue_submit(struct function *function, unsigned needs, enum level level, enum urgency urgency)
{
    if (function->module->engine->forces_level_2)
        level = LEVEL_OPTIMISED;
    if (!function_may_be_optimised(function))
        level = LEVEL_BASELINE;
    lock();
    struct job *job = *place_of(function, needs);
    if (is_open() && (!job || (!job->is_running && urgency <= job->urgency)) &&
        !function->module->is_unloading &&
        start_worker(urgency <= queue.foreground.last ? &queue.foreground : &queue.background)) {
        if (job) {
            job->recipe.needs = needs;
            job->recipe.level = level;
            job->urgency = urgency;
        } else {
            add_job(function, needs, level, urgency);
        }
        if (urgency != URGENCY_HOT || !queue.foreground.naps_left)
            announce();
    }
    unlock();
}

/* A job that has ended may have left one for a twin in its place, and that is not due for long. */
static bool is_under_way(const struct job *job)
{
    return job && (job->is_running || job->urgency != URGENCY_AHEAD);
}

void queue_wait(struct function *function, unsigned needs, uint32_t generation,
                const tapvm_store *store)
{
    CHECK(!held_locks);
    lock();
    while (is_under_way(*place_of(function, needs)) && generation == function->generation &&
           is_open() && !tapvm_store_is_interrupted(store))
        wait_at_most(RECHECK_NS);
    unlock();
}

/* `module` may be NULL, for all. True if it had to leave a job that is using its module. */
static bool cancel_jobs(const tapvm_module *module, const char *cause)
{
    bool has_left = false;
    for (struct job *job = TAILQ_FIRST(&queue.jobs), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        if (module && job->recipe.function->module != module)
            continue;
        if (job->uses_module) {
            has_left = true;
            continue;
        }
        job_report_unqueued(job, REASON_UNLOADED, cause);
        remove_job(job);
        job->is_cancelled = true;
        if (!job->is_running)
            free(job);
    }
    return has_left;
}

void queue_cancel(tapvm_module *module, const char *cause)
{
    lock();
    module->is_unloading = true;
    while (cancel_jobs(module, cause))
        pthread_cond_wait(&queue.changed, &queue.lock);
    unlock();
}

void compiler_shut_down(void)
{
    lock();
    queue.is_shut_down = true;
    while (cancel_jobs(NULL, "shutdown"))
        pthread_cond_wait(&queue.changed, &queue.lock);
    announce();
    unlock();
}

const char *compiler_unload_cause(void)
{
    lock();
    bool is_shut_down = queue.is_shut_down;
    unlock();
    return is_shut_down ? "shutdown" : "module unload";
}

bool queue_is_optimising(void)
{
    lock();
    bool is_busy = queue.background.is_busy;
    unlock();
    return is_busy;
}

bool queue_is_open(void)
{
    lock();
    bool result = is_open();
    unlock();
    return result;
}

bool compiler_is_busy(void)
{
    lock();
    bool is_busy = queue.foreground.is_busy || queue.background.is_busy;
    unlock();
    return is_busy;
}
