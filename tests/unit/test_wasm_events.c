/* What observers hear of WebAssembly in particular: frames, control flow and the host. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "probes/base/text.h"
#include "tests/unit/support/watch.h"

static struct program *load_wat(struct rig *rig, const char *wat)
{
    return rig_load(rig, &(struct program_text){.wat = wat});
}

static void note_values(struct transcript *seen, const tapvm_frame *frame,
                        bool (*read)(const tapvm_frame *, uint32_t, tapvm_value *))
{
    tapvm_value value;
    char text[VALUE_TEXT_SIZE];
    for (uint32_t i = 0; read(frame, i, &value); i++)
        note(seen, "%s:%s", type_name(value.type), value_text(&value, text));
}

static void note_instruction(void *data, const tapvm_frame *frame)
{
    const tapvm_instruction *instruction = tapvm_frame_instruction(frame);
    char immediates[32];
    tapvm_function_immediates(tapvm_frame_function(frame), instruction->offset, immediates,
                              sizeof immediates);
    note(data, "%x %s(%s)", instruction->offset, instruction->opcode->name, immediates);
    if (instruction->immediate_count)
        note(data, "#%" PRIu64, instruction->immediates[0]);
    note_values(data, frame, tapvm_frame_operand);
}

static void a_tracer_sees_each_instruction_decoded_with_its_operands(void **state)
{
    struct transcript seen = {0};
    attach_tracer(*state,
                  (tapvm_tracer_options){.data = &seen, .on_instruction = note_instruction});
    assert_int_equal(program_run(rig_load(*state, &text_sum)), 13);
    expect_transcript(&seen, "21 i32.const(6) #6 23 i32.const(7) #7 i32:6 "
                             "25 i32.add() i32:7 i32:6 26 end() i32:13");
}

static void note_frame(void *data, const tapvm_frame *frame)
{
    note(data, "locals");
    note_values(data, frame, tapvm_frame_local);
    note(data, "operands");
    note_values(data, frame, tapvm_frame_operand);
}

static void a_frame_shows_its_locals_and_all_its_operands_with_their_types(void **state)
{
    struct program *program =
        load_wat(*state, "(module (func $f (param i64 f32) (result i32) (local f64 externref i32)"
                         "  (local.set 2 (f64.const 2.5))"
                         "  local.get 0  f64.const 0.5  local.get 4"
                         "  (local.set 4 (i32.const 9)) (block nop)"
                         "  drop drop drop  i32.const 13)" FUNC_RUN
                         "(call $f (i64.const -1) (f32.const 1.5))))");
    struct transcript seen = {0};
    tapvm_instrument_options options = {.data = &seen, .on_enter = note_frame};
    attach_instrument(program_probe(program, "f", NULL, 0), options);
    attach_instrument(program_probe(program, "f", "nop", 0), options);
    assert_int_equal(program_run(program), 13);
    expect_transcript(&seen, "locals i64:-1 f32:1.5 f64:0 externref:null i32:0 operands "
                             "locals i64:-1 f32:1.5 f64:2.5 externref:null i32:9 "
                             "operands i32:0 f64:0.5 i64:-1");
}

static void record_all_of(struct program *program, const char *function, const char *const *parts,
                          struct transcript *seen)
{
    for (; *parts; parts++)
        attach_recorder(program_probe(program, function, *parts, 0), seen);
}

static void a_branch_returns_before_control_leaves_it_taken_or_not(void **state)
{
    struct program *program =
        load_wat(*state, "(module " FUNC_RUN "(local i32)"
                         "(loop (br_if 0 (i32.lt_u"
                         "  (local.tee 0 (i32.add (local.get 0) (i32.const 1))) (i32.const 2))))"
                         "(block (block (br_table 0 1 (local.get 0))) unreachable)"
                         "(block (br 0) unreachable) nop"
                         "(return (i32.const 13))))");
    struct transcript seen = {0};
    record_all_of(program, "run",
                  (const char *[]){"loop", "add", "br_if", "br_table", "nop", "return", NULL},
                  &seen);
    attach_recorder(program_probe(program, "run", "br", 2), &seen);
    attach_recorder(program_probe(program, "run", NULL, 0), &seen);
    assert_int_equal(program_run(program), 13);
    expect_transcript(&seen, ">run >loop <loop >add <add=1 >br_if <br_if >add <add=2 >br_if <br_if "
                             ">br_table <br_table >br <br >nop <nop >return <return <run=13");
}

static void a_conditional_branch_returns_the_values_that_it_carries(void **state)
{
    struct program *program = load_wat(
        *state, "(module " FUNC_RUN "(block (result i32 f64)"
                "  (br_if 0 (br_if 0 (i32.const 13) (f64.const 0.5) (i32.const 0)) (i32.const 1)))"
                "  drop))");
    struct transcript seen = {0};
    attach_recorder(program_probe(program, "run", "br_if", 0), &seen);
    attach_recorder(program_probe(program, "run", "br_if", 1), &seen);
    assert_int_equal(program_run(program), 13);
    expect_transcript(&seen, ">br_if <br_if=13,0.5 >br_if <br_if=13,0.5");
}

static void the_parts_of_an_if_return_as_they_run(void **state)
{
    struct program *program = load_wat(
        *state, "(module (func $pick (param i32) (result i32)"
                "  (if (result i32) (local.get 0) (then (i32.const 6)) (else (i32.const 7))))"
                "" FUNC_RUN "(i32.add (call $pick (i32.const 1)) (call $pick (i32.const 0)))))");
    struct transcript seen = {0};
    record_all_of(program, "pick", (const char *[]){"if", "else", "end", NULL}, &seen);
    attach_recorder(program_probe(program, "pick", "end", 1), &seen);
    assert_int_equal(program_run(program), 13);
    expect_transcript(&seen, ">if <if >else <else >end <end >if <if >end <end >end <end");
}

static void an_indirect_call_returns_all_of_its_callees_values(void **state)
{
    struct program *program =
        load_wat(*state, "(module (table funcref (elem $pair))"
                         "(func $pair (result i32 i32) (i32.const 6) (i32.const 7))" FUNC_RUN
                         "(i32.add (call_indirect (result i32 i32) (i32.const 0)))))");
    struct transcript seen = {0};
    attach_recorder(program_probe(program, "run", "call_indirect", 0), &seen);
    attach_recorder(program_probe(program, "pair", NULL, 0), &seen);
    assert_int_equal(program_run(program), 13);
    expect_transcript(&seen, ">call_indirect >pair <pair=6,7 <call_indirect=6,7");
}

static void note_trap(void *data, const tapvm_error *trap, tapvm_function *function,
                      uint32_t offset)
{
    assert_int_equal(tapvm_error_kind_of(trap), TAPVM_ERROR_TRAP);
    assert_int_equal(offset, offset_of(function, "load", 0));
    note(data, "trap:%s", tapvm_function_name(function));
}

static void a_memory_fault_is_a_trap_and_an_exceptional_return(void **state)
{
    struct program *program =
        load_wat(*state, "(module (memory 1)" FUNC_RUN "(i32.load (i32.const 65536))))");
    struct transcript traps = {0}, seen = {0};
    attach_tracer(*state, (tapvm_tracer_options){.data = &traps, .on_trap = note_trap});
    attach_recorder(program_probe(program, "run", "load", 0), &seen);
    attach_recorder(program_probe(program, "run", NULL, 0), &seen);
    int32_t result;
    expect_failure(program_try(program, 0, &result), TAPVM_ERROR_TRAP, "out of bounds");
    expect_transcript(&seen, ">run >load !load !run");
    expect_transcript(&traps, "trap:run");
}

static void stack_exhaustion_unwinds_every_entered_site(void **state)
{
    struct program *program = load_wat(*state, "(module " FUNC_RUN "(call $run)))");
    struct counter functions = {0}, calls = {0};
    attach_counter(program_probe(program, "run", NULL, 0), &functions);
    attach_counter(program_probe(program, "run", "call", 0), &calls);
    int32_t result;
    expect_failure(program_try(program, 0, &result), TAPVM_ERROR_TRAP, "stack");
    assert_true(functions.enters > 100);
    expect_counter(&functions, calls.enters, 0, calls.enters);
    expect_counter(&calls, functions.enters, 0, functions.enters);
}

static const char calls_hook[] =
    "(module " HOOK_IMPORT FUNC_RUN "(i32.add (call $hook (i32.const 6)) (i32.const 7))))";

static void note_hostcall_entry(void *data, const tapvm_hostcall *call)
{
    note(data, "%s>%s.%s(%d)", tapvm_function_name(call->caller), call->module, call->name,
         call->arguments[0].i32);
}

static void note_hostcall_return(void *data, const tapvm_hostcall *call)
{
    if (call->error)
        note(data, "!%s", call->name);
    else
        note(data, "<%s=%d", call->name, call->results[0].i32);
}

static tapvm_error *exit_guest(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                               tapvm_value *results)
{
    (void)data, (void)caller, (void)results;
    return tapvm_error_new_exit(arguments[0].i32);
}

static void a_host_call_is_heard_inside_its_call_and_its_error_unwinds_that(void **state)
{
    struct rig *rig = *state;
    struct program *program = load_wat(rig, calls_hook);
    struct transcript seen = {0};
    attach_recorder(program_probe(program, "run", "call", 0), &seen);
    attach_tracer(rig, (tapvm_tracer_options){.data = &seen,
                                              .unit = program->unit,
                                              .on_hostcall_entry = note_hostcall_entry,
                                              .on_hostcall_return = note_hostcall_return});
    assert_int_equal(program_run(load_wat(rig, calls_hook)), 13);
    assert_int_equal(program_run(program), 13);
    expect_transcript(&seen, ">call run>host.hook(6) <hook=6 <call=6");

    rig->hook = exit_guest;
    int32_t result;
    expect_failure(program_try(program, 0, &result), TAPVM_ERROR_EXIT, "");
    expect_transcript(&seen, ">call run>host.hook(6) !hook !call");
}

struct late_tracing {
    struct rig *rig;
    struct transcript seen;
    tapvm_instrument *trigger;
};

static void start_tracing(struct late_tracing *late)
{
    attach_tracer(late->rig, (tapvm_tracer_options){.data = &late->seen,
                                                    .on_instruction = note_site,
                                                    .on_hostcall_return = note_hostcall_return});
}

static tapvm_error *trace_from_hook(void *data, tapvm_instance *caller,
                                    const tapvm_value *arguments, tapvm_value *results)
{
    (void)caller, (void)arguments, (void)results;
    start_tracing(data);
    return NULL;
}

static void a_tracer_attached_in_a_host_call_hears_the_callers_next_instruction(void **state)
{
    struct rig *rig = *state;
    struct late_tracing late = {.rig = rig};
    rig->hook = trace_from_hook;
    rig->hook_data = &late;
    assert_int_equal(program_run(load_wat(rig, calls_hook)), 13);
    expect_transcript(&late.seen, "const add end");
}

static void trace_from_event(void *data, const tapvm_frame *frame)
{
    (void)frame;
    struct late_tracing *late = data;
    start_tracing(late);
    tapvm_instrument_dispose(late->trigger);
}

static void a_tracer_attached_in_an_event_hears_the_next_instruction_and_the_callers(void **state)
{
    struct program *program = rig_load(*state, &text_call);
    struct late_tracing late = {.rig = *state};
    late.trigger =
        attach_instrument(program_probe(program, "sum", "const", 0),
                          (tapvm_instrument_options){.data = &late, .on_enter = trace_from_event});
    assert_int_equal(program_run(program), 13);
    expect_transcript(&late.seen, "const add end end");
}

static void note_growth(void *data, const tapvm_memory_growth *growth)
{
    note(data, "%s:%" PRIu64 "K-%" PRIu64 "K:%s", tapvm_function_name(growth->function),
         growth->old_bytes / 1024, growth->new_bytes / 1024, growth->granted ? "yes" : "no");
}

static void memory_growth_is_heard_granted_or_not(void **state)
{
    struct transcript seen = {0};
    attach_tracer(*state, (tapvm_tracer_options){.data = &seen, .on_memory_grow = note_growth});
    program_run(load_wat(*state, "(module (memory 1 2)" FUNC_RUN
                                 "(memory.grow (memory.grow (i32.const 1)))))"));
    expect_transcript(&seen, "run:64K-128K:yes run:128K-192K:no");
}

static void burn_fuel(void *data, const tapvm_frame *frame)
{
    if (--*(unsigned *)data == 0)
        tapvm_frame_kill(frame, "out of fuel");
}

static void a_kill_ends_an_endless_loop_and_has_a_backtrace(void **state)
{
    struct program *program = load_wat(*state, "(module (func $spin (loop (br 0)))" FUNC_RUN
                                               "(call $spin) (i32.const 13)))");
    unsigned fuel = 100000;
    tapvm_probe *branch = program_probe(program, "spin", "br", 0);
    attach_instrument(branch, (tapvm_instrument_options){.data = &fuel, .on_enter = burn_fuel});
    int32_t result;
    tapvm_error *error = program_try(program, 0, &result);
    assert_int_equal(fuel, 0);
    assert_string_equal(tapvm_error_frame(error, 0)->function, "spin");
    assert_int_equal(tapvm_error_frame(error, 0)->offset, tapvm_probe_offset(branch));
    assert_string_equal(tapvm_error_frame(error, 1)->function, "run");
    expect_failure(error, TAPVM_ERROR_KILLED, "out of fuel");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_WASM(a_tracer_sees_each_instruction_decoded_with_its_operands),
        IN_WASM(a_frame_shows_its_locals_and_all_its_operands_with_their_types),
        IN_WASM(a_branch_returns_before_control_leaves_it_taken_or_not),
        IN_WASM(a_conditional_branch_returns_the_values_that_it_carries),
        IN_WASM(the_parts_of_an_if_return_as_they_run),
        IN_WASM(an_indirect_call_returns_all_of_its_callees_values),
        IN_WASM(a_memory_fault_is_a_trap_and_an_exceptional_return),
        IN_WASM(stack_exhaustion_unwinds_every_entered_site),
        IN_WASM(a_host_call_is_heard_inside_its_call_and_its_error_unwinds_that),
        IN_WASM(a_tracer_attached_in_a_host_call_hears_the_callers_next_instruction),
        IN_WASM(a_tracer_attached_in_an_event_hears_the_next_instruction_and_the_callers),
        IN_WASM(memory_growth_is_heard_granted_or_not),
        IN_WASM(a_kill_ends_an_endless_loop_and_has_a_backtrace),
    };
    return cmocka_run_group_tests_name("wasm events", tests, NULL, NULL);
}
