/* Calls each function of a module with zeros, and sums up what happened in one hash. */
#include "tests/fuzz/replay.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <tapvm/probe.h>
#include <tapvm/tracer.h>

#include "vm/state/instance.h"
#include "vm/state/signature.h"

#define BUDGET_INSTRUCTIONS 2000
#define MOST_STEPS 17
#define MOST_MEMORY_BYTES ((uint64_t)17 * WASM_PAGE_BYTES)

struct progress {
    uint64_t hash;
    uint64_t instructions;
    uint32_t steps; /* instantiating, and then each call */
};

struct run {
    struct progress now, finished;
    bool follows_arithmetic;
    bool is_loose; /* from here on, runs may rightly differ */
};

static void add_bytes(struct run *run, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        run->now.hash = (run->now.hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
}

static void add_values(struct run *run, const tapvm_value *values, size_t count)
{
    static const size_t sizes[] = {4, 8, 4, 8, 16};
    for (const tapvm_value *value = values; value < values + count; value++) {
        if (value->type <= TAPVM_V128)
            add_bytes(run, value->v128, sizes[value->type]);
        else
            add_bytes(run, value->ref ? "r" : "n", 1);
    }
}

static void add_error(struct run *run, tapvm_error *error)
{
    if (!error)
        return;
    add_bytes(run, tapvm_error_message(error), strlen(tapvm_error_message(error)));
    const tapvm_backtrace_frame *frame;
    for (size_t i = 0; (frame = tapvm_error_frame(error, i)); i++)
        add_bytes(run, &frame->offset, sizeof(frame->offset));
    succeeded(error);
}

static bool may_be_nan(const tapvm_value *value)
{
    if (value->type != TAPVM_V128)
        return (value->type == TAPVM_F32 && isnan(value->f32)) ||
               (value->type == TAPVM_F64 && isnan(value->f64));
    /* The upper half of a double that is a NaN is one as a float too. */
    float lanes[4];
    memcpy(lanes, value->v128, sizeof(lanes));
    return isnan(lanes[0]) || isnan(lanes[1]) || isnan(lanes[2]) || isnan(lanes[3]);
}

static void on_instruction(void *data, const tapvm_frame *frame)
{
    struct run *run = data;
    tapvm_value top;
    /* The spec leaves the bits of a computed NaN open. */
    if (run->follows_arithmetic && tapvm_frame_operand(frame, 0, &top) && may_be_nan(&top))
        run->is_loose = true;
    const tapvm_instruction *instruction = tapvm_frame_instruction(frame);
    run->follows_arithmetic = instruction->opcode->name[0] == 'f' && !instruction->immediate_count;
    /* No other thread would end a wait. Its timeout is on top. */
    bool would_sleep = opcode_is_wait((enum opcode)(instruction->opcode - opcode_rows)) &&
                       tapvm_frame_operand(frame, 0, &top) && top.i64 != 0;
    if (++run->now.instructions > BUDGET_INSTRUCTIONS || would_sleep) {
        run->is_loose = true;
        tapvm_frame_kill(frame, "out of budget");
    }
}

static void on_counts(void *data, const tapvm_counts *counts)
{
    for (size_t i = 0; i < counts->opcode_count; i++)
        ((struct run *)data)->now.instructions += counts->opcodes[i].count;
}

static tapvm_error *do_nothing(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                               tapvm_value *results)
{
    (void)data, (void)caller, (void)arguments, (void)results;
    return NULL;
}

static void define_imports(tapvm_store *store, const struct wasm_module *wasm)
{
    for (uint32_t i = 0; i < wasm->import_count; i++) {
        const struct wasm_import *import = &wasm->imports[i];
        if (import->kind != WASM_FUNCTION)
            continue;
        char *module = strndup((const char *)import->module.data, import->module.size);
        char *name = strndup((const char *)import->name.data, import->name.size);
        char signature[SIGNATURE_TEXT_SIZE];
        signature_text(wasm_function_signature(wasm, import->index), signature);
        succeeded(tapvm_store_define_function(store, module, name, signature, do_nothing, NULL));
        free(module);
        free(name);
    }
}

static void call_with_zeros(struct run *run, tapvm_callable *callable)
{
    static tapvm_value values[WASM_MAX_ARITY];
    const tapvm_signature *signature = tapvm_callable_signature(callable);
    for (uint32_t i = 0; i < signature->parameter_count; i++)
        values[i] = (tapvm_value){.type = signature->parameters[i], .v128 = {0}};
    tapvm_error *error =
        tapvm_call(callable, values, signature->parameter_count, values, signature->result_count);
    add_values(run, values, error ? 0 : signature->result_count);
    add_error(run, error);
}

static void finish_step(struct run *run)
{
    run->now.steps++;
    if (!run->is_loose)
        run->finished = run->now;
}

static void run_steps(struct run *run, tapvm_module *module, uint32_t steps,
                      tapvm_tracer_options listening)
{
    listening.size = sizeof(listening);
    listening.data = run;
    tapvm_tracer *tracer = NULL;
    require_no_error(
        tapvm_tracer_attach(tapvm_engine_instrumenter(module->engine), &listening, &tracer));
    tapvm_store_options options = {.size = sizeof(options), .max_memory_bytes = MOST_MEMORY_BYTES};
    tapvm_store *store = NULL;
    require_no_error(tapvm_store_new(module->engine, &options, &store));
    define_imports(store, module->wasm);

    tapvm_instance *instance = NULL;
    add_error(run, tapvm_instantiate(store, module, &instance));
    finish_step(run);
    for (uint32_t i = 0; instance && i < module->wasm->function_count && i + 1 < steps; i++) {
        call_with_zeros(run, &instance->callables[i]);
        finish_step(run);
    }
    tapvm_store_free(store);
    tapvm_tracer_detach(tracer);
}

static void replay(tapvm_module *module, struct progress expected)
{
    struct run plain = {0}, counted = {0};
    run_steps(&plain, module, expected.steps, (tapvm_tracer_options){0});
    REQUIRE(plain.now.hash == expected.hash);
    run_steps(&counted, module, expected.steps, (tapvm_tracer_options){.on_counts = on_counts});
    REQUIRE(counted.now.hash == expected.hash);
    REQUIRE(counted.now.instructions == expected.instructions);
}

void run_and_replay(const uint8_t *bytes, size_t size, tapvm_tiering tiering)
{
    tapvm_module *module = NULL;
    if (!succeeded(tapvm_module_parse(shared_engine(TAPVM_TIERING_INTERPRETED), "input", bytes,
                                      size, &module)))
        return;
    struct run first = {0};
    run_steps(&first, module, MOST_STEPS, (tapvm_tracer_options){.on_instruction = on_instruction});
    tapvm_module_free(module);
    if (!first.finished.steps)
        return;
    require_no_error(tapvm_module_parse(shared_engine(tiering), "input", bytes, size, &module));
    replay(module, first.finished);
    tapvm_module_free(module);
}
