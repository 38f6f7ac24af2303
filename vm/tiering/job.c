/* Starts a compilation from what its function needs by now, and puts its result to use. */
#include "vm/tiering/job.h"

#include <stdio.h>

#include "probes/base/clock.h"
#include "vm/code/arena.h"
#include "vm/code/compiled.h"
#include "vm/code/reclaim.h"
#include "vm/precompiled/code_loading.h"
#include "vm/tiering/headroom.h"
#include "vm/tiering/tiering.h"

/* What LLVM takes to load and warm up, and then for a byte of a function's body. */
#define LLVM_BYTES ((uint64_t)24 << 20)
#define LLVM_BYTES_PER_BODY_BYTE 4096
#define LLVM_BYTES_PER_TEXT_BYTE 16 /* to assemble a twin */
#define BASELINE_BYTES_PER_BODY_BYTE 64
/* Smaller needs are within what LLVM_BYTES keeps free. */
#define FEWEST_CHECKED_BYTES ((uint64_t)4 << 20)

static bool is_too_cramped;

static void check_room_for_llvm(void)
{
    is_too_cramped = !headroom_allows(LLVM_BYTES);
}

const char *job_prepare_optimiser(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, check_room_for_llvm);
    if (is_too_cramped)
        return "the cgroup's memory limit leaves less than 48 MiB for LLVM, so nothing is "
               "optimised; raise it, or run a module made by `tapvm compile`";
    return llvm_open();
}

static void report_end(const struct job *job, tapvm_compilation_event kind, const char *reason,
                       const char *cause)
{
    tapvm_compilation event = compilation_event(kind, &job->recipe, job->id);
    event.reason = reason;
    event.cause = cause;
    compilation_fire(&event);
}

void job_report_unqueued(const struct job *job, const char *reason, const char *cause)
{
    report_end(job, TAPVM_COMPILE_UNQUEUED, reason, cause);
}

static void report_outdated(const struct job *job)
{
    tapvm_engine *engine = job->recipe.function->module->engine;
    char cause[sizeof(engine->cause)];
    engine_lock(engine);
    memcpy(cause, engine->cause, sizeof(cause));
    engine_unlock(engine);
    job_report_unqueued(job, REASON_INSTRUMENTATION, cause);
}

static void give_up_compiling(const struct job *job, const char *problem)
{
    job->recipe.function->native.has_failed = true;
    engine_stop_compiling(job->recipe.function->module->engine, problem);
    report_end(job, TAPVM_COMPILE_FAILED, "no compiler", "");
}

static void give_up_optimising(const struct job *job, const char *problem)
{
    engine_stop_optimising(job->recipe.function->module->engine, problem);
    report_end(job, TAPVM_COMPILE_FAILED, "no compiler", "");
}

/* Code for the other of plain and counting is wanted for as long as the function has no probes. */
static bool is_wanted(const struct job *job, unsigned needs)
{
    if (needs_frame(job->recipe.needs) || job->urgency == URGENCY_HOT ||
        job->urgency == URGENCY_OPTIMISING)
        return needs == job->recipe.needs;
    return !needs_frame(needs);
}

/* Takes the twin that the other variant has left, or has one made if it could be of use. */
static void choose_twin(struct compilation *compilation)
{
    struct recipe *recipe = &compilation->recipe;
    tapvm_engine *engine = recipe->function->module->engine;
    unsigned other_needs = recipe->needs ^ TAPVM_NEEDS_COUNTS;
    engine_lock(engine);
    struct compiled *other = recipe->function->native.kept[variant_for(other_needs)];
    if (compiled_offers_twin(other)) {
        recipe->asked_count = other->recipe.asked_count;
        memcpy(recipe->asked_loops, other->recipe.asked_loops, sizeof(recipe->asked_loops));
        compile_adopt(compilation, other->image.twin);
        other->image.twin = NULL;
    } else {
        recipe->makes_twin = TAPVM_PROBES && !engine->options.no_counting_ahead &&
                             !precompiled_covers(recipe->function, other_needs);
    }
    engine_unlock(engine);
}

static uint64_t bytes_needed(const struct compilation *compilation)
{
    if (compilation->assembly)
        return (uint64_t)strlen(compilation->assembly) * LLVM_BYTES_PER_TEXT_BYTE;
    bool optimises = compilation->recipe.level == LEVEL_OPTIMISED;
    return (uint64_t)function_body_bytes(compilation->recipe.function) *
           (optimises ? LLVM_BYTES_PER_BODY_BYTE : BASELINE_BYTES_PER_BODY_BYTE);
}

static void read_function(void *data)
{
    struct job *job = data;
    compile_read(job->toolchain, &job->compilation);
}

static void finish_function(void *data)
{
    struct job *job = data;
    compile_finish(job->toolchain, &job->compilation);
}

bool job_start(struct job *job, struct toolchain *toolchain)
{
    bool optimises = job->recipe.level == LEVEL_OPTIMISED;
    if (arena_problem()) {
        give_up_compiling(job, arena_problem());
        return false;
    }
    const char *problem = optimises ? job_prepare_optimiser() : NULL;
    if (problem) {
        give_up_optimising(job, problem);
        return false;
    }
    struct recipe *recipe = &job->compilation.recipe;
    struct function *function = job->recipe.function;
    *recipe = job->recipe;
    engine_lock(function->module->engine);
    tiering_choose_measurements(recipe);
    recipe->generation = function->generation;
    recipe->asked_count = function->native.asked_count;
    memcpy(recipe->asked_loops, function->native.asked_loops, sizeof(recipe->asked_loops));
    engine_unlock(function->module->engine);
    job->report = compilation_event(TAPVM_COMPILE_DONE, recipe, job->id);
    job->compilation.report = &job->report;
    job->toolchain = toolchain;
    bool goes_on = is_wanted(job, function_needs(function));
    if (goes_on && optimises && !needs_frame(recipe->needs))
        choose_twin(&job->compilation);
    /* Work ahead of need is worth only an assembling. */
    if (!goes_on || (job->urgency == URGENCY_AHEAD && !job->compilation.assembly)) {
        report_outdated(job);
        return false;
    }

    tapvm_compilation event = compilation_event(TAPVM_COMPILE_START, recipe, job->id);
    event.waited_ns = now_ns() - job->queued_ns;
    compilation_fire(&event);
    uint64_t bytes = bytes_needed(&job->compilation);
    job->compilation.lacks_memory = bytes >= FEWEST_CHECKED_BYTES && !headroom_allows(bytes);
    if (optimises)
        job->has_escaped = !escape_run(read_function, job, job->why_escaped);
    else
        read_function(job);
    return true;
}

void job_compile(struct job *job)
{
    if (job->recipe.level == LEVEL_OPTIMISED && !job->has_escaped)
        job->has_escaped = !escape_run(finish_function, job, job->why_escaped);
}

static void report_failure(const struct job *job, const char *reason, bool may_retry)
{
    struct native_state *native = &job->recipe.function->native;
    if (may_retry)
        native->retry_generation = job->compilation.recipe.generation + 1;
    else if (job->recipe.level == LEVEL_OPTIMISED)
        native->has_failed_to_optimise = true;
    else
        native->has_failed = true;
    report_end(job, may_retry ? TAPVM_COMPILE_UNQUEUED : TAPVM_COMPILE_FAILED, reason,
               may_retry ? "bailout" : "");
}

void job_end(struct job *job)
{
    struct compilation *compilation = &job->compilation;
    const struct recipe *recipe = &compilation->recipe;
    struct function *function = recipe->function;
    tapvm_engine *engine = function->module->engine;
    if (job->has_escaped)
        return give_up_optimising(job, job->why_escaped);
    if (compilation->failure)
        return report_failure(job, compilation->failure, compilation->may_retry);
    if (needs_frame(recipe->needs) && recipe->generation != function->generation)
        return report_outdated(job);
    struct compiled *code = compiled_load(recipe, &compilation->image, job->id);
    if (!code && arena_problem())
        return give_up_compiling(job, arena_problem());
    if (!code)
        return report_failure(job, "no room for code", true);
    /* Before it can run, so that a perf map has it and no deoptimisation precedes this. */
    job->report.code_address = code->address;
    job->report.code_bytes = code->image.size;
    compilation_fire(&job->report);

    engine_lock(engine);
    compiled_keep(code);
    engine_unlock(engine);
    engine_sweep(engine);
}
