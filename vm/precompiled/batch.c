/* Chooses each function's level, and shares the functions out among threads. */
#include "vm/precompiled/batch.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

#include "probes/support/error.h"
#include "vm/jit/compile.h"
#include "vm/module/symbols.h"
#include "vm/precompiled/cpu.h"
#include "vm/precompiled/record.h"
#include "vm/precompiled/section.h"

/* In bytes of a body. The optimiser's time grows faster than a function does. */
#define MOST_OPTIMISED_BYTES 65536
#define MOST_OPTIMISED_BRIDGE_BYTES 4096
#define MOST_THREADS 256

struct batch {
    tapvm_module *module;
    const char *cpu;
    struct wasm_bytes *records; /* a function's are written by the thread that took it */
    struct function **order;    /* largest first, so that the threads end together */
    size_t count;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    size_t taken, finished;
    uint64_t done_bytes;
    tapvm_error *error; /* stops the threads */
    size_t skipped;
    uint32_t first_skipped;
    const char *skip_reason;
};

struct outcome {
    const char *failure;
    bool is_out_of_memory;
    bool wants_bridge;
};

static struct outcome compile_one(struct batch *batch, struct toolchain *toolchain,
                                  struct recipe recipe)
{
    tapvm_compilation report = {0};
    struct compilation compilation = {.recipe = recipe, .report = &report};
    compile_read(toolchain, &compilation);
    compile_finish(toolchain, &compilation);
    struct wasm_bytes *record = &batch->records[slot_of(&recipe)];
    if (!compilation.failure)
        *record = record_pack(recipe.level, &compilation.image);
    image_free(&compilation.image);
    return (struct outcome){
        .failure = compilation.failure,
        .is_out_of_memory = compilation.failure ? compilation.may_retry : !record->data,
        .wants_bridge = compilation.unit.has_loop_without_entry,
    };
}

static enum level level_up_to(const struct function *function, uint32_t most_optimised_bytes)
{
    return function_body_bytes(function) > most_optimised_bytes ? LEVEL_QUICK : LEVEL_OPTIMISED;
}

static struct outcome compile_variant(struct batch *batch, struct toolchain *toolchain,
                                      struct function *function, unsigned needs)
{
    struct recipe recipe = {.function = function,
                            .needs = needs,
                            .level = level_up_to(function, MOST_OPTIMISED_BYTES),
                            .is_precompiled = true};
    struct outcome outcome = compile_one(batch, toolchain, recipe);
    if (outcome.failure || outcome.is_out_of_memory || !outcome.wants_bridge)
        return outcome;
    recipe.enters_every_loop = true;
    recipe.level = level_up_to(function, MOST_OPTIMISED_BRIDGE_BYTES);
    outcome.is_out_of_memory = compile_one(batch, toolchain, recipe).is_out_of_memory;
    return outcome;
}

static void note_outcome(struct batch *batch, const struct function *function,
                         struct outcome outcome)
{
    if (outcome.is_out_of_memory && !batch->error)
        batch->error = error_out_of_memory();
    if (outcome.failure && (!batch->skipped++ || function->index < batch->first_skipped)) {
        batch->first_skipped = function->index;
        batch->skip_reason = outcome.failure;
    }
    batch->finished++;
    batch->done_bytes += function_body_bytes(function);
    pthread_cond_signal(&batch->changed);
}

static void *work(void *argument)
{
    struct batch *batch = argument;
    struct toolchain toolchain = {.cpu = batch->cpu};
    pthread_setname_np(pthread_self(), "tapvm-compile");
    pthread_mutex_lock(&batch->lock);
    while (!batch->error && batch->taken < batch->count) {
        struct function *function = batch->order[batch->taken++];
        pthread_mutex_unlock(&batch->lock);
        struct outcome outcome = compile_variant(batch, &toolchain, function, 0);
        if (TAPVM_PROBES && !outcome.failure && !outcome.is_out_of_memory)
            outcome = compile_variant(batch, &toolchain, function, TAPVM_NEEDS_COUNTS);
        pthread_mutex_lock(&batch->lock);
        note_outcome(batch, function, outcome);
    }
    pthread_mutex_unlock(&batch->lock);
    toolchain_free(&toolchain);
    return NULL;
}

/* Returns once all is done, or has been told to stop. */
static void report_progress(struct batch *batch, const tapvm_compile_options *options)
{
    uint64_t total_bytes = 0;
    for (size_t i = 0; i < batch->count; i++)
        total_bytes += function_body_bytes(batch->order[i]);
    pthread_mutex_lock(&batch->lock);
    for (bool is_done = false; !is_done && !batch->error;) {
        uint64_t done_bytes = batch->done_bytes;
        is_done = batch->finished == batch->count;
        pthread_mutex_unlock(&batch->lock);
        bool goes_on = options->on_progress(options->progress_data, done_bytes, total_bytes);
        pthread_mutex_lock(&batch->lock);
        if (!goes_on && !batch->error)
            batch->error = tapvm_error_new(TAPVM_ERROR_KILLED, "the compilation was cancelled");
        while (!is_done && !batch->error && batch->done_bytes == done_bytes)
            pthread_cond_wait(&batch->changed, &batch->lock);
    }
    pthread_mutex_unlock(&batch->lock);
}

static size_t usable_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? (size_t)CPU_COUNT(&cores)
                                                            : MOST_THREADS;
}

static void run_threads(struct batch *batch, const tapvm_compile_options *options)
{
    pthread_t threads[MOST_THREADS];
    size_t wanted = options->threads ? options->threads : usable_cores();
    wanted = MIN(wanted, MIN(batch->count, MOST_THREADS));
    size_t started = 0;
    while (started < wanted && !(errno = compile_start_thread(&threads[started], work, batch)))
        started++;
    if (wanted && !started)
        batch->error = error_from_errno("cannot start a thread");
    else if (options->on_progress)
        report_progress(batch, options);
    while (started)
        pthread_join(threads[--started], NULL);
}

static int compare_sizes(const void *left, const void *right)
{
    uint32_t a = function_body_bytes(*(struct function *const *)left);
    uint32_t b = function_body_bytes(*(struct function *const *)right);
    return (a < b) - (a > b);
}

static void warn_of_skipped(const struct batch *batch)
{
    const tapvm_engine_options *options = &batch->module->engine->options;
    tapvm_error *warning = tapvm_error_new(
        TAPVM_ERROR_LIMIT, "%zu of %zu functions will be interpreted; the first is %s: %s",
        batch->skipped, batch->count, wasm_function_name(batch->module->wasm, batch->first_skipped),
        batch->skip_reason);
    if (options->on_warning)
        options->on_warning(options->warning_data, tapvm_error_message(warning));
    tapvm_error_free(warning);
}

tapvm_error *batch_compile(tapvm_module *module, const tapvm_compile_options *options,
                           uint32_t cpu_level, struct wasm_bytes *records)
{
    const char *problem = llvm_open();
    if (problem)
        return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, "%s", problem);
    uint32_t first = module->wasm->imported[WASM_FUNCTION];
    struct batch batch = {.module = module,
                          .cpu = cpu_level_name(cpu_level),
                          .records = records,
                          .count = module->wasm->function_count - first,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER};
    batch.order = calloc(batch.count + 1, sizeof(struct function *));
    if (!batch.order)
        return error_out_of_memory();
    for (size_t i = 0; i < batch.count; i++)
        batch.order[i] = &module->functions[first + i];
    qsort((void *)batch.order, batch.count, sizeof(struct function *), compare_sizes);
    run_threads(&batch, options);
    free((void *)batch.order);
    if (!batch.error && batch.skipped)
        warn_of_skipped(&batch);
    return batch.error;
}
