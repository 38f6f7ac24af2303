/* What is particular to vectors, in each tier: wide values at every boundary, traps and NaNs. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "probes/base/array.h"
#include "probes/base/text.h"
#include "tests/unit/support/faults.h"
#include "tests/unit/support/optimised.h"
#include "tests/unit/support/wat.h"
#include "vm/module/instruction.h"
#include "vm/state/module.h"

#define LAST_VECTOR (WASM_PAGE_BYTES - VECTOR_BYTES)
#define MANY 10 /* more than are passed in registers */
#define MANY_VECTORS "v128 v128 v128 v128 v128 v128 v128 v128 v128 v128"

struct mode {
    tapvm_tiering tiering;
    bool is_optimised; /* from the first call on */
};

struct fixture {
    const struct mode *mode;
    tapvm_engine *engine;
    tapvm_store *store;
    tapvm_instance *instance;       /* the latest */
    const struct wasm_module *wasm; /* its module */
};

static int open_fixture(void **state)
{
    struct fixture *f = calloc(1, sizeof(*f));
    assert_non_null(f);
    f->mode = *state;
    tapvm_engine_options options = {.size = sizeof(options), .tiering = f->mode->tiering};
    assert_no_error(tapvm_engine_new(&options, &f->engine));
    assert_no_error(tapvm_store_new(f->engine, NULL, &f->store));
    *state = f;
    return 0;
}

static int close_fixture(void **state)
{
    struct fixture *f = *state;
    tapvm_store_free(f->store);
    tapvm_engine_free(f->engine);
    free(f);
    return 0;
}

__attribute__((format(printf, 2, 3))) static void instantiate(struct fixture *f, const char *format,
                                                              ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    assert_true(vasprintf(&text, format, arguments) > 0);
    va_end(arguments);
    tapvm_module *module = wat_module(f->engine, text);
    assert_no_error(tapvm_instantiate(f->store, module, &f->instance));
    f->wasm = module->wasm;
    if (f->mode->is_optimised)
        optimise_module(module, f->store);
    tapvm_module_free(module);
    free(text);
    restore_fault_handler();
}

static tapvm_error *call(const struct fixture *f, const char *name, const tapvm_value *arguments,
                         tapvm_value *results)
{
    tapvm_callable *callable = tapvm_instance_function(f->instance, name, strlen(name));
    const tapvm_signature *type = tapvm_callable_signature(callable);
    return tapvm_call(callable, arguments, type->parameter_count, results, type->result_count);
}

/* Every byte of every one differs. */
static tapvm_value numbered_vector(unsigned number)
{
    tapvm_value value = {.type = TAPVM_V128};
    for (unsigned i = 0; i < VECTOR_BYTES; i++)
        value.v128[i] = (uint8_t)(1 + number * VECTOR_BYTES + i);
    return value;
}

static tapvm_value address(uint32_t value)
{
    return (tapvm_value){.type = TAPVM_I32, .i32 = (int32_t)value};
}

static tapvm_error *rotate(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                           tapvm_value *results)
{
    (void)data, (void)caller;
    for (unsigned i = 0; i < MANY; i++)
        results[i] = arguments[(i + 1) % MANY];
    return NULL;
}

static void vectors_reach_the_host_and_come_back_whole(void **state)
{
    struct fixture *f = *state;
    assert_no_error(tapvm_store_define_function(f->store, "host", "rotate",
                                                MANY_VECTORS " -> " MANY_VECTORS, rotate, NULL));
    instantiate(f, "(type (func (param " MANY_VECTORS ") (result " MANY_VECTORS ")))"
                   "(import \"host\" \"rotate\" (func $rotate (type 0)))"
                   "(table funcref (elem $rotate))"
                   "(func (export \"twice\") (type 0)"
                   "  local.get 0 local.get 1 local.get 2 local.get 3 local.get 4"
                   "  local.get 5 local.get 6 local.get 7 local.get 8 local.get 9"
                   "  call $rotate i32.const 0 call_indirect (type 0))");
    tapvm_value arguments[MANY], results[MANY];
    for (unsigned i = 0; i < MANY; i++)
        arguments[i] = numbered_vector(i);
    assert_no_error(call(f, "twice", arguments, results));
    for (unsigned i = 0; i < MANY; i++) {
        assert_int_equal(results[i].type, TAPVM_V128);
        assert_memory_equal(results[i].v128, arguments[(i + 2) % MANY].v128, VECTOR_BYTES);
    }
}

static void an_imported_vector_global_is_shared_whole(void **state)
{
    struct fixture *f = *state;
    instantiate(f, "(global (export \"g\") (mut v128) (v128.const i64x2 -1 -2))");
    tapvm_instance *owner = f->instance;
    assert_no_error(tapvm_store_define_instance(f->store, "owner", owner));
    instantiate(f, "(import \"owner\" \"g\" (global (mut v128)))"
                   "(func (export \"swap\") (param v128) (result v128)"
                   "  global.get 0 local.get 0 global.set 0)");
    tapvm_value given = numbered_vector(0), before, after;
    assert_no_error(call(f, "swap", &given, &before));
    assert_true(tapvm_instance_global(owner, "g", 1, &after));
    assert_memory_equal(before.v128, ((int64_t[]){-1, -2}), VECTOR_BYTES);
    assert_memory_equal(after.v128, given.v128, VECTOR_BYTES);
}

/* As the text format wants them. */
static const char *immediates_of(enum opcode opcode)
{
    if (opcode == OP_I8X16_SHUFFLE)
        return "0 1 2 3 16 17 18 19 4 5 6 7 20 21 22 23";
    return opcode_lane_count(&opcode_effects[opcode]) ? "1" : "";
}

/* Takes the error, which must be a trap at that instruction of that function. */
static void expect_trap(const struct fixture *f, tapvm_error *error, uint32_t function,
                        unsigned instruction_index, const char *name)
{
    struct wasm_instruction instruction = {.next_offset = f->wasm->functions[function].code_offset};
    for (unsigned i = 0; i <= instruction_index; i++)
        wasm_decode(f->wasm, instruction.next_offset, &instruction);
    if (!error)
        fail_msg("%s did not trap", name);
    assert_non_null(strstr(tapvm_error_message(error), "out of bounds memory access"));
    uint32_t offset = tapvm_error_frame(error, 0)->offset;
    if (offset != instruction.offset)
        fail_msg("%s trapped at 0x%x and not at 0x%x", name, offset, instruction.offset);
    tapvm_error_free(error);
}

/* One module, with a function for each opcode that it accepts, named for it. */
static void instantiate_for_each(struct fixture *f, bool (*accepts)(const struct opcode_effect *),
                                 void (*write)(FILE *, enum opcode))
{
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    assert_non_null(stream);
    for (enum opcode opcode = OP_V128_LOAD; opcode <= OP_F64X2_CONVERT_LOW_I32X4_U; opcode++) {
        const tapvm_opcode *row = &opcode_rows[opcode];
        if (!accepts(&opcode_effects[opcode]))
            continue;
        fprintf(stream, "(func (export \"%s\") (param i32 i32 i32) (result %s)", row->name,
                row->results);
        write(stream, opcode);
        fprintf(stream, " %s %s)", row->name, immediates_of(opcode));
    }
    assert_int_equal(fclose(stream), 0);
    instantiate(f, "(memory 1) %s", text);
    free(text);
}

static bool is_access(const struct opcode_effect *effect)
{
    return effect->access_bytes;
}

static void write_access_inputs(FILE *stream, enum opcode opcode)
{
    fputs(opcode_effects[opcode].input_count == 1 ? " nop local.get 0"
                                                  : " local.get 0 v128.const i64x2 -1 -1",
          stream);
}

static void an_access_one_byte_past_the_end_traps_and_writes_nothing(void **state)
{
    struct fixture *f = *state;
    instantiate_for_each(f, is_access, write_access_inputs);
    size_t size;
    uint8_t *last = tapvm_instance_memory(f->instance, &size) + LAST_VECTOR;
    uint32_t function = 0;
    for (enum opcode opcode = OP_V128_LOAD; opcode <= OP_F64X2_CONVERT_LOW_I32X4_U; opcode++) {
        if (!is_access(&opcode_effects[opcode]))
            continue;
        const char *name = opcode_rows[opcode].name;
        uint32_t fitting = WASM_PAGE_BYTES - opcode_effects[opcode].access_bytes;
        tapvm_value arguments[] = {address(fitting + 1), address(0), address(0)}, result;
        memset(last, 0, VECTOR_BYTES);
        expect_trap(f, call(f, name, arguments, &result), function++, 2, name);
        assert_memory_equal(last, (uint8_t[VECTOR_BYTES]){0}, VECTOR_BYTES);
        arguments[0] = address(fitting);
        assert_no_error(call(f, name, arguments, &result));
    }
}

static bool takes_vector(const struct opcode_effect *effect)
{
    return effect->input_count && effect->inputs[0] == TAPVM_V128;
}

static void write_loaded_inputs(FILE *stream, enum opcode opcode)
{
    const struct opcode_effect *effect = &opcode_effects[opcode];
    for (unsigned i = 0; i < effect->input_count; i++)
        fprintf(stream, " local.get %u %s.load", i, type_name(effect->inputs[i]));
}

/* A compiler likes to fold a load into its user, and to read only the lanes that are used. */
static void a_load_traps_as_itself_whatever_uses_it(void **state)
{
    struct fixture *f = *state;
    instantiate_for_each(f, takes_vector, write_loaded_inputs);
    uint32_t function = 0;
    for (enum opcode opcode = OP_V128_LOAD; opcode <= OP_F64X2_CONVERT_LOW_I32X4_U; opcode++) {
        const struct opcode_effect *effect = &opcode_effects[opcode];
        const char *name = opcode_rows[opcode].name;
        for (unsigned i = 0; takes_vector(effect) && i < effect->input_count; i++) {
            tapvm_value arguments[] = {address(0), address(0), address(0)}, result;
            arguments[i] =
                address(effect->inputs[i] == TAPVM_V128 ? LAST_VECTOR + 1 : WASM_PAGE_BYTES - 1);
            expect_trap(f, call(f, name, arguments, &result), function, 2 * i + 1, name);
        }
        function += takes_vector(effect);
    }
}

static void a_load_traps_as_itself_when_it_is_used_after_a_later_one(void **state)
{
    static const char *const cases[][2] = {
        {"i32", "i32x4.splat"},
        {"f32", "f32x4.splat"},
        {"i64", "local.set $wide local.get $v local.get $wide i64x2.replace_lane 1"},
        {"i32", "i32.const 77 i32.mul i8x16.splat"},
        {"i32", "i64.extend_i32_s i64x2.splat"},
        {"i32", "i32.const 63 i32.and i64.extend_i32_u i64x2.splat"},
        {"i32", "f32.reinterpret_i32 f32x4.splat"},
        {"i32", "f64.convert_i32_s f64x2.splat"},
        {"v128", "f32x4.sqrt"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        instantiate(*state,
                    "(memory 1) (func (export \"f\") (param i32 i32) (result v128)"
                    "  (local $v v128) (local $wide i64)"
                    "  local.get 0 %s.load local.get 1 v128.load local.set $v"
                    "  %s local.get $v i32x4.add)",
                    cases[i][0], cases[i][1]);
        tapvm_value arguments[] = {address(WASM_PAGE_BYTES - 1), address(0)}, result;
        expect_trap(*state, call(*state, "f", arguments, &result), 0, 1, cases[i][1]);
    }
}

#define ON_ONE_LANE(body) "f32x4.extract_lane 0 " body " f32x4.splat"

static void arithmetic_that_changes_no_number_still_quiets_a_nan(void **state)
{
    static const char *const bodies[] = {
        "v128.const f32x4 1 1 1 1 f32x4.mul",
        "i32.const 0x3f800000 i32x4.splat f32x4.div",
        "local.get 1 f32x4.sub",
        "v128.const f32x4 -0 -0 -0 -0 f32x4.add",
        "v128.const f32x4 inf inf inf inf f32x4.min",
        "local.get 0 f32x4.max",
        "f64x2.promote_low_f32x4 f32x4.demote_f64x2_zero",
        "drop v128.const f32x4 nan:0x1 nan:0x1 nan:0x1 nan:0x1 f32x4.floor",
        ON_ONE_LANE("f32.const 1 f32.mul"),
        ON_ONE_LANE("f32.const 0.5 f32.const 2 f32.mul f32.div"),
        ON_ONE_LANE("i32.const 0x3f800000 f32.reinterpret_i32 f32.mul"),
        ON_ONE_LANE("i32.const 1 f32.convert_i32_s f32.mul"),
        ON_ONE_LANE("local.get $zero f32.sub"),
        ON_ONE_LANE("local.get 1 f32x4.extract_lane 2 f32.sub"),
        ON_ONE_LANE("f64.promote_f32 f32.demote_f64"),
        ON_ONE_LANE("drop f32.const nan:0x1 f32.floor"),
    };
    const uint32_t signalling = 0x7f800001, quiet = 0x7fc00000;
    tapvm_value argument = {.type = TAPVM_V128}, result;
    memcpy(argument.v128, &signalling, sizeof(signalling));
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        instantiate(*state,
                    "(func (export \"f\") (param v128) (result i32) (local v128) (local $zero f32)"
                    "  local.get 0 %s i32x4.extract_lane 0)",
                    bodies[i]);
        assert_no_error(call(*state, "f", &argument, &result));
        if ((result.i32 & quiet) != quiet)
            fail_msg("%s gave 0x%x", bodies[i], result.i32);
    }
}

static struct mode interpreted = {TAPVM_TIERING_INTERPRETED, false};
static struct mode quick = {TAPVM_TIERING_COMPILED, false};
static struct mode optimised = {TAPVM_TIERING_COMPILED, true};

#define IN_MODE(test, mode)                                                                        \
    {                                                                                              \
#test " (" #mode ")", test, open_fixture, close_fixture, &(mode)                           \
    }
#define IN_EACH_MODE(test)                                                                         \
    IN_MODE(test, interpreted), IN_MODE(test, quick), IN_MODE(test, optimised)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_EACH_MODE(vectors_reach_the_host_and_come_back_whole),
        IN_EACH_MODE(an_imported_vector_global_is_shared_whole),
        IN_EACH_MODE(an_access_one_byte_past_the_end_traps_and_writes_nothing),
        IN_EACH_MODE(a_load_traps_as_itself_whatever_uses_it),
        IN_EACH_MODE(a_load_traps_as_itself_when_it_is_used_after_a_later_one),
        IN_EACH_MODE(arithmetic_that_changes_no_number_still_quiets_a_nan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
