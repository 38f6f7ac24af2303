/* Chooses each function's level, and shares the functions out among threads. */
#include "vm/precompiled/batch.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

#include "probes/base/error.h"
#include "vm/arch/cpu.h"
#include "vm/flow/graph.h"
#include "vm/llvm/library/escape.h"
#include "vm/llvm/pipeline.h"
#include "vm/precompiled/code_section.h"
#include "vm/precompiled/hot_functions.h"
#include "vm/precompiled/record.h"
#include "vm/symbols/symbols.h"

/* In bytes of a body. The optimiser's time grows faster than a function does. */
#define MOST_OPTIMISED_BYTES 262144
#define MOST_OPTIMISED_LOOPLESS_BYTES 16384
#define MOST_THREADS 256

struct batch {
    tapvm_module *module;
    const char *cpu;
    bool is_profiled;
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

/* One function, on one thread. */
struct task {
    struct function *function;
    struct toolchain *toolchain;
    struct wasm_bytes *records;
    bool is_known_hot;
    const char *failure;
    bool is_out_of_memory;
};

/* True without memory. */
static bool may_loop(const struct function *function)
{
    struct flow_graph graph;
    bool has_loop = !flow_graph_build(function->module->wasm, function->index, &graph);
    for (size_t i = 0; i < graph.step_count; i++)
        has_loop |= graph.steps[i].instruction.opcode == OP_LOOP;
    flow_graph_free(&graph);
    return has_loop;
}

/* Much code without a loop is nearly always an initialiser, which runs once. */
static enum level choose_level(const struct function *function, bool is_known_hot)
{
    uint32_t bytes = function_body_bytes(function);
    return bytes <= MOST_OPTIMISED_LOOPLESS_BYTES ||
                   (bytes <= MOST_OPTIMISED_BYTES && (is_known_hot || may_loop(function)))
               ? LEVEL_OPTIMISED
               : LEVEL_BASELINE;
}

static bool compile_variant(struct task *task, unsigned needs, enum level level)
{
    tapvm_compilation report = {0};
    struct compilation compilation = {.recipe = {.function = task->function,
                                                 .needs = needs,
                                                 .level = level,
                                                 .is_precompiled = true},
                                      .report = &report};
    compile_read(task->toolchain, &compilation);
    compile_finish(task->toolchain, &compilation);
    struct wasm_bytes *record = &task->records[slot_of(&compilation.recipe)];
    if (!compilation.failure)
        *record = record_pack(level, &compilation.image);
    image_free(&compilation.image);
    task->failure = compilation.failure;
    task->is_out_of_memory = compilation.failure ? compilation.may_retry : !record->data;
    return record->data;
}

static void compile_function(void *argument)
{
    struct task *task = argument;
    enum level level = choose_level(task->function, task->is_known_hot);
    if (compile_variant(task, 0, level) && TAPVM_PROBES)
        compile_variant(task, TAPVM_NEEDS_COUNTS, level);
}

/* `escape` is why LLVM failed as a whole, or NULL. */
static void note_outcome(struct batch *batch, const struct task *task, const char *escape)
{
    if (escape && !batch->error)
        batch->error = tapvm_error_new(TAPVM_ERROR_SYSTEM, "%s", escape);
    if (task->is_out_of_memory && !batch->error)
        batch->error = error_out_of_memory();
    if (task->failure && (!batch->skipped++ || task->function->index < batch->first_skipped)) {
        batch->first_skipped = task->function->index;
        batch->skip_reason = task->failure;
    }
    batch->finished++;
    batch->done_bytes += function_body_bytes(task->function);
    pthread_cond_signal(&batch->changed);
}

static void *work(void *argument)
{
    struct batch *batch = argument;
    struct toolchain toolchain = {.cpu = batch->cpu};
    bool has_escaped = false;
    pthread_setname_np(pthread_self(), "tapvm-compile");
    pthread_mutex_lock(&batch->lock);
    while (!batch->error && batch->taken < batch->count) {
        struct task task = {.function = batch->order[batch->taken++],
                            .toolchain = &toolchain,
                            .records = batch->records,
                            .is_known_hot = batch->is_profiled};
        pthread_mutex_unlock(&batch->lock);
        char why[ESCAPE_TEXT_SIZE];
        has_escaped = !escape_run(compile_function, &task, why);
        pthread_mutex_lock(&batch->lock);
        note_outcome(batch, &task, has_escaped ? why : NULL);
    }
    pthread_mutex_unlock(&batch->lock);
    if (!has_escaped)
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

static tapvm_error *warn_of_skipped(const struct batch *batch)
{
    char *name = wasm_function_name(batch->module->wasm, batch->first_skipped);
    if (!name)
        return error_out_of_memory();
    engine_warn(batch->module->engine,
                "%zu of %zu functions will be interpreted; the first is %s: %s", batch->skipped,
                batch->count, name, batch->skip_reason);
    free(name);
    return NULL;
}

tapvm_error *batch_compile(tapvm_module *module, const tapvm_compile_options *options,
                           bool is_in_component, uint32_t cpu_level, struct wasm_bytes *records)
{
    const char *problem = llvm_open();
    if (problem)
        return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, "%s", problem);
    uint32_t first = module->wasm->imported[WASM_FUNCTION];
    struct batch batch = {.module = module,
                          .cpu = cpu_level_name(cpu_level),
                          .is_profiled = options->profile_path != NULL,
                          .records = records,
                          .count = module->wasm->function_count - first,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER};
    batch.order = calloc(batch.count + 1, sizeof(struct function *));
    if (!batch.order)
        return error_out_of_memory();
    for (size_t i = 0; i < batch.count; i++)
        batch.order[i] = &module->functions[first + i];
    if (options->profile_path)
        batch.error = hot_functions_choose(module, options->profile_path, is_in_component,
                                           batch.order, &batch.count);
    qsort((void *)batch.order, batch.count, sizeof(struct function *), compare_sizes);
    if (!batch.error)
        run_threads(&batch, options);
    free((void *)batch.order);
    if (!batch.error && batch.skipped)
        return warn_of_skipped(&batch);
    return batch.error;
}
