/* Starts a compilation from what its function needs by now, and puts its result to use. */
#include "vm/jit/job.h"

#include <stdio.h>

#include "probes/support/clock.h"
#include "vm/jit/compiled.h"
#include "vm/runtime/reclaim.h"

static void report_end(const struct job *job, tapvm_compilation_event kind, const char *reason,
                       const char *cause)
{
    tapvm_compilation event = compilation_event(kind, &job->recipe, job->id);
    event.reason = reason;
    event.cause = cause;
    compilation_fire(job->recipe.function, &event);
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
    tapvm_engine *engine = job->recipe.function->module->engine;
    job->recipe.function->native.has_failed = true;
    if (atomic_exchange(&engine->tiering, TAPVM_TIERING_INTERPRETED) != TAPVM_TIERING_INTERPRETED)
        engine_warn(engine, "%s", problem);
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
    const char *problem = llvm_open();
    if (problem) {
        give_up_compiling(job, problem);
        return false;
    }
    struct recipe *recipe = &job->compilation.recipe;
    struct function *function = job->recipe.function;
    *recipe = job->recipe;
    engine_lock(function->module->engine);
    recipe->generation = function->generation;
    recipe->asked_count = function->native.asked_count;
    memcpy(recipe->asked_loops, function->native.asked_loops, sizeof(recipe->asked_loops));
    engine_unlock(function->module->engine);
    if (!is_wanted(job, function_needs(function))) {
        report_outdated(job);
        return false;
    }

    tapvm_compilation event = compilation_event(TAPVM_COMPILE_START, recipe, job->id);
    event.waited_ns = now_ns() - job->queued_ns;
    compilation_fire(function, &event);
    job->report = compilation_event(TAPVM_COMPILE_DONE, recipe, job->id);
    job->compilation.report = &job->report;
    job->toolchain = toolchain;
    job->has_escaped = !escape_run(read_function, job, job->why_escaped);
    return true;
}

void job_compile(struct job *job)
{
    if (!job->has_escaped)
        job->has_escaped = !escape_run(finish_function, job, job->why_escaped);
}

static void report_failure(const struct job *job, const char *reason, bool may_retry)
{
    struct native_state *native = &job->recipe.function->native;
    if (may_retry)
        native->retry_generation = job->compilation.recipe.generation + 1;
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
        return give_up_compiling(job, job->why_escaped);
    if (compilation->failure)
        return report_failure(job, compilation->failure, compilation->may_retry);
    if (needs_frame(recipe->needs) && recipe->generation != function->generation)
        return report_outdated(job);
    struct compiled *code = compiled_load(recipe, &compilation->image, job->id);
    if (!code)
        return report_failure(job, "no room for code", true);
    /* Before it can run, so that a perf map has it and no deoptimisation precedes this. */
    job->report.code_address = code->address;
    job->report.code_bytes = code->image.size;
    compilation_fire(function, &job->report);

    engine_lock(engine);
    compiled_keep(code);
    engine_unlock(engine);
    engine_sweep(engine);
}
