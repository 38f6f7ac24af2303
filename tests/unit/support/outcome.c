/* The host of generated programs, and the text that describes a run. */
#include "tests/unit/support/outcome.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "probes/base/text.h"
#include "tests/unit/support/faults.h"
#include "tests/unit/support/optimised.h"
#include "tests/unit/support/wat.h"
#include "vm/state/instance.h"

#define EXIT_ODDS 23

struct run {
    const struct setup *setup;
    tapvm_engine *engine;
    uint64_t host_hash;
    FILE *text;
};

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash ^= value;
    return next_random(&hash);
}

static tapvm_error *step(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                         tapvm_value *results)
{
    (void)caller;
    struct run *run = data;
    if (run->setup->in_host)
        run->setup->in_host(run->setup->data, tapvm_engine_instrumenter(run->engine));
    run->host_hash = mix(mix(run->host_hash, (uint32_t)arguments[0].i32), arguments[1].i64);
    results[0].i64 = (int64_t)run->host_hash;
    return run->host_hash % EXIT_ODDS ? NULL : tapvm_error_new_exit(3);
}

static void print_value(FILE *text, const tapvm_value *value)
{
    char digits[VALUE_TEXT_SIZE];
    if (type_is_reference(value->type))
        fputs(value->ref ? " ref" : " null", text);
    else if ((value->type == TAPVM_F32 && isnan(value->f32)) ||
             (value->type == TAPVM_F64 && isnan(value->f64)))
        fputs(" nan", text);
    else
        fprintf(text, " %s:%s", type_name(value->type), value_text(value, digits));
}

static void print_error(FILE *text, const tapvm_error *error)
{
    fprintf(text, " %s: %s", tapvm_error_kind_of(error) == TAPVM_ERROR_TRAP ? "trap" : "error",
            tapvm_error_message(error));
    const tapvm_backtrace_frame *frame;
    for (size_t i = 0; (frame = tapvm_error_frame(error, i)); i++)
        fprintf(text, " @%" PRIx32, frame->offset);
}

static bool call_entry(const struct run *run, tapvm_instance *instance, unsigned number)
{
    FILE *text = run->text;
    char name[16];
    int size = snprintf(name, sizeof(name), "run%u", number);
    tapvm_callable *entry = tapvm_instance_function(instance, name, (size_t)size);
    if (!entry)
        return false;
    if (run->setup->before_call)
        run->setup->before_call(run->setup->data, tapvm_engine_instrumenter(run->engine));
    tapvm_value results[GENERATED_MAX_RESULTS];
    uint32_t count = tapvm_callable_signature(entry)->result_count;
    tapvm_error *error = tapvm_call(entry, NULL, 0, results, count);
    fputs(name, text);
    if (error)
        print_error(text, error);
    for (uint32_t i = 0; i < count && !error; i++)
        print_value(text, &results[i]);
    fputc('\n', text);
    tapvm_error_free(error);
    return true;
}

static void print_memory(FILE *text, const struct memory *memory)
{
    uint64_t hash = 0, size = memory_bytes(memory);
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, memory->base + at, sizeof(word));
        if (word)
            hash = mix(hash + at, word);
    }
    fprintf(text, "\nmemory %" PRIu64 " %" PRIx64, size, hash);
}

static void print_state(struct run *run, const tapvm_instance *instance)
{
    fputs("globals", run->text);
    for (unsigned number = 0;; number++) {
        char name[16];
        int size = snprintf(name, sizeof(name), "g%u", number);
        tapvm_value value;
        if (!tapvm_instance_global(instance, name, (size_t)size, &value))
            break;
        print_value(run->text, &value);
    }
    for (uint32_t i = 0; i < instance->module->wasm->memory_count; i++)
        print_memory(run->text, instance->memories[i]);
    fprintf(run->text, "\nhost %" PRIx64 "\n", run->host_hash);
}

static void run_module(struct run *run, tapvm_module *module)
{
    tapvm_store *store = NULL;
    tapvm_instance *instance = NULL;
    assert_no_error(tapvm_store_new(run->engine, NULL, &store));
    assert_no_error(
        tapvm_store_define_function(store, "host", "step", "i32 i64 -> i64", step, run));
    assert_no_error(tapvm_instantiate(store, module, &instance));
    for (unsigned number = 0; call_entry(run, instance, number);)
        number++;
    print_state(run, instance);
    tapvm_store_free(store);
}

static tapvm_engine *make_engine(const struct setup *setup)
{
    if (setup->stress_seed)
        setenv("TAPVM_STRESS_SEED", setup->stress_seed, 1);
    tapvm_engine_options options = {.size = sizeof(options),
                                    .tiering = setup->tiering,
                                    .allow_precompiled = setup->allow_precompiled};
    tapvm_engine *engine = NULL;
    assert_no_error(tapvm_engine_new(&options, &engine));
    restore_fault_handler();
    if (setup->stress_seed)
        unsetenv("TAPVM_STRESS_SEED");
    return engine;
}

static tapvm_tracer *attach(tapvm_engine *engine, const tapvm_tracer_options *options)
{
    tapvm_tracer *tracer = NULL;
    if (options)
        assert_no_error(tapvm_tracer_attach(tapvm_engine_instrumenter(engine), options, &tracer));
    return tracer;
}

char *program_outcome(const binary *program, const struct setup *setup)
{
    char *outcome = NULL;
    size_t size;
    struct run run = {.setup = setup, .text = open_memstream(&outcome, &size)};
    if (!run.text)
        abort();
    if (setup->forces_level_2)
        setenv("TAPVM_FORCE_LEVEL_2", "1", 1);
    else
        unsetenv("TAPVM_FORCE_LEVEL_2");
    /* Half the programs collect at every allocation. The rest allocate inline. */
    if (program->count % 2)
        setenv("TAPVM_COLLECT_ALWAYS", "1", 1);
    run.engine = make_engine(setup);
    unsetenv("TAPVM_COLLECT_ALWAYS");
    tapvm_tracer *witness = attach(run.engine, setup->witness);
    tapvm_tracer *tracer =
        setup->runs == PLAIN_THEN_TRACED ? NULL : attach(run.engine, setup->tracer);
    tapvm_module *module = NULL;
    assert_no_error(
        tapvm_module_parse(run.engine, "generated", program->items, program->count, &module));
    if (setup->profile_seed)
        make_up_branch_counts(module, setup->profile_seed);
    run_module(&run, module);
    tapvm_tracer_detach(tracer);
    if (setup->runs != ONE_RUN) {
        tracer = setup->runs == PLAIN_THEN_TRACED ? attach(run.engine, setup->tracer) : NULL;
        run_module(&run, module);
        tapvm_tracer_detach(tracer);
    }
    tapvm_module_free(module);
    tapvm_tracer_detach(witness);
    tapvm_engine_free(run.engine);
    if (fclose(run.text) != 0)
        abort();
    return outcome;
}
