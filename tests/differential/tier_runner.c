/*
 * Calls a module's exports in each tier, plain and counting, and prints one section for each run:
 *
 *     = RUN
 *     start, and its trap if it has one
 *     call NAME (PARAMETER TYPES) RESULTS, or "trap" or "exception", the backtrace and the cause
 *     state, a hash of the memory and one of what the guest has logged
 *     count FUNCTION OPCODE N
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tapvm/tapvm.h>
#include <tapvm/tracer.h>

#include "probes/base/array.h"
#include "probes/base/error.h"
#include "probes/base/text.h"
#include "vm/state/defined_type.h"

#define MOST_VALUES 64
#define HASH_MULTIPLIER 1000003

static const struct tier {
    const char *name;
    tapvm_tiering tiering;
    uint32_t level; /* of all that it compiles */
    bool is_precompiled;
} tiers[] = {
    {"interpreted", TAPVM_TIERING_INTERPRETED, 0, false},
    {"level 1", TAPVM_TIERING_COMPILED, 1, false},
    {"level 2", TAPVM_TIERING_COMPILED, 2, false},
    {"precompiled", TAPVM_TIERING_AUTO, 0, true},
};

struct files {
    const char *support, *module, *precompiled;
};

struct run {
    const struct tier *tier;
    tapvm_unit *unit;
    struct function_counts {
        uint64_t calls, executed[OPCODE_COUNT];
    } * counts;
};

static void check(tapvm_error *error)
{
    if (error)
        errx(EXIT_FAILURE, "%s", tapvm_error_message(error));
}

static void fail_on_warning(void *data, const char *message)
{
    (void)data;
    errx(EXIT_FAILURE, "%s", message);
}

/* A run that fell back on another tier would agree, and prove nothing. */
static void check_compilation(void *data, const tapvm_compilation *event)
{
    const struct run *run = data;
    if (event->event == TAPVM_COMPILE_FAILED)
        errx(EXIT_FAILURE, "%s: cannot compile: %s", run->tier->name, event->reason);
    if (event->event == TAPVM_COMPILE_DONE && run->tier->level && event->level != run->tier->level)
        errx(EXIT_FAILURE, "%s: code of another level was made", run->tier->name);
}

static void add_counts(void *data, const tapvm_counts *batch)
{
    struct run *run = data;
    if (tapvm_function_unit(batch->function) != run->unit)
        return;
    if (batch->tier == TAPVM_INTERPRETED && run->tier->tiering != TAPVM_TIERING_INTERPRETED)
        errx(EXIT_FAILURE, "%s: a function was interpreted", run->tier->name);
    struct function_counts *counts = &run->counts[(uint32_t)tapvm_function_id(batch->function)];
    counts->calls += batch->calls;
    for (size_t i = 0; i < batch->opcode_count; i++)
        counts->executed[batch->opcodes[i].opcode - opcode_rows] += batch->opcodes[i].count;
}

static void print_counts(const struct run *run)
{
    for (uint32_t function = 0; function < tapvm_unit_function_count(run->unit); function++) {
        const struct function_counts *counts = &run->counts[function];
        if (counts->calls)
            printf("count %u calls %" PRIu64 "\n", function, counts->calls);
        for (size_t i = 0; i < OPCODE_COUNT; i++)
            if (counts->executed[i])
                printf("count %u %s %" PRIu64 "\n", function, opcode_rows[i].name,
                       counts->executed[i]);
    }
}

static void print_value(const tapvm_value *value)
{
    if (type_is_reference(value->type))
        printf(" %s", value->ref ? "ref" : "null");
    else if (value->type == TAPVM_F32 || value->type == TAPVM_F64)
        printf(" float:%.17g", value->type == TAPVM_F32 ? value->f32 : value->f64);
    else
        printf(" %" PRId64, value->type == TAPVM_I32 ? value->i32 : value->i64);
}

static void print_trap(tapvm_error *error)
{
    if (!error_is_crash(error))
        check(error);
    printf(tapvm_error_kind_of(error) == TAPVM_ERROR_TRAP ? " trap" : " exception");
    const tapvm_backtrace_frame *frame;
    for (size_t i = 0; (frame = tapvm_error_frame(error, i)); i++)
        printf(" 0x%" PRIx32, frame->offset);
    printf(": %s", tapvm_error_message(error));
    tapvm_error_free(error);
}

/* All arguments are zero. The module's own code calls its functions with others. */
static void call_export(tapvm_instance *instance, const char *name)
{
    tapvm_callable *callable = tapvm_instance_function(instance, name, strlen(name));
    if (!callable)
        errx(EXIT_FAILURE, "no function '%s' is exported", name);
    const tapvm_signature *type = tapvm_callable_signature(callable);
    if (type->parameter_count > MOST_VALUES || type->result_count > MOST_VALUES)
        errx(EXIT_FAILURE, "'%s' has over %d parameters or results", name, MOST_VALUES);
    /* JavaScript can pass neither a vector nor an exception, and some references have no zero. */
    for (uint32_t i = 0; i < type->parameter_count + type->result_count; i++) {
        wasm_type part = defined_type_of(type)->parts[i].shape;
        if (part == TAPVM_V128 || wasm_erase(part) == TAPVM_EXNREF ||
            (i < type->parameter_count && part & WASM_NON_NULL))
            return;
    }

    tapvm_value arguments[MOST_VALUES], results[MOST_VALUES];
    memset(arguments, 0, sizeof(arguments));
    printf("call %s (", name);
    for (uint32_t i = 0; i < type->parameter_count; i++) {
        arguments[i].type = type->parameters[i];
        printf("%s%s", i ? " " : "", type_name(type->parameters[i]));
    }
    printf(")");
    tapvm_error *error =
        tapvm_call(callable, arguments, type->parameter_count, results, type->result_count);
    for (uint32_t i = 0; i < type->result_count && !error; i++)
        print_value(&results[i]);
    if (error)
        print_trap(error);
    printf("\n");
}

static void print_state(const tapvm_instance *support, const tapvm_instance *instance)
{
    size_t size;
    const uint8_t *memory = tapvm_instance_memory(instance, &size);
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, memory + at, sizeof(word));
        hash = (hash + word) * HASH_MULTIPLIER;
    }
    tapvm_value log;
    if (!tapvm_instance_global(support, "log", strlen("log"), &log))
        errx(EXIT_FAILURE, "the support module has no global 'log'");
    printf("state %" PRIx64 " %" PRId64 "\n", hash, log.i64);
}

static void call_exports(tapvm_engine *engine, tapvm_module *support_module, tapvm_module *module,
                         char *const *exports)
{
    tapvm_store *store;
    tapvm_instance *support, *instance;
    check(tapvm_store_new(engine, NULL, &store));
    check(tapvm_instantiate(store, support_module, &support));
    check(tapvm_store_define_instance(store, "fuzzing-support", support));
    check(tapvm_store_define_instance(store, "__fuzz_import", support));
    tapvm_error *error = tapvm_instantiate(store, module, &instance);
    printf("start");
    if (error)
        print_trap(error);
    printf("\n");
    for (; *exports && !error; exports++)
        call_export(instance, *exports);
    print_state(support, error ? support : instance);
    tapvm_store_free(store);
}

static void run_tier(const struct tier *tier, bool is_counting, const struct files *files,
                     char *const *exports)
{
    printf("= %s%s\n", tier->name, is_counting ? ", counting" : "");
    setenv("TAPVM_FORCE_LEVEL_2", tier->level == 2 ? "1" : "", 1);
    tapvm_engine_options options = {.size = sizeof(options),
                                    .tiering = tier->tiering,
                                    .on_warning = fail_on_warning,
                                    .allow_precompiled = tier->is_precompiled};
    tapvm_engine *engine;
    check(tapvm_engine_new(&options, &engine));
    struct run run = {.tier = tier};
    tapvm_tracer_options listener = {.size = sizeof(listener),
                                     .data = &run,
                                     .on_compilation = check_compilation,
                                     .on_counts = is_counting ? add_counts : NULL};
    tapvm_tracer *tracer;
    check(tapvm_tracer_attach(tapvm_engine_instrumenter(engine), &listener, &tracer));

    tapvm_module *support, *module;
    check(tapvm_module_load(engine, files->support, &support));
    check(tapvm_module_load(engine, tier->is_precompiled ? files->precompiled : files->module,
                            &module));
    run.unit = tapvm_module_unit(module);
    run.counts = calloc(tapvm_unit_function_count(run.unit) + 1, sizeof(*run.counts));
    if (!run.counts)
        err(EXIT_FAILURE, "cannot count");
    call_exports(engine, support, module, exports);
    tapvm_tracer_detach(tracer);
    print_counts(&run);
    free(run.counts);
    tapvm_module_free(module);
    tapvm_module_free(support);
    tapvm_engine_free(engine);
}

static void precompile(const struct files *files)
{
    tapvm_engine *engine;
    tapvm_module *module;
    check(tapvm_engine_new(NULL, &engine));
    check(tapvm_module_load(engine, files->module, &module));
    tapvm_compile_options options = {.size = sizeof(options), .threads = 1};
    check(tapvm_module_compile(module, files->precompiled, &options));
    tapvm_module_free(module);
    tapvm_engine_free(engine);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        errx(2, "usage: tier-runner SUPPORT.wasm MODULE.wasm PRECOMPILED-OUTPUT [EXPORT...]");
    struct files files = {argv[1], argv[2], argv[3]};
    precompile(&files);
    for (size_t i = 0; i < COUNT_OF(tiers); i++) {
        run_tier(&tiers[i], false, &files, argv + 4);
        run_tier(&tiers[i], true, &files, argv + 4);
    }
    return EXIT_SUCCESS;
}
