/* Tags, probers, listeners, lookup and the tag trap, in every language. */
#include <stdlib.h>
#include <string.h>

#include <tapvm/language.h>

#include "tests/unit/support/watch.h"

static const tapvm_tag add_tag = {"ADD", "an addition"};
static const tapvm_tag value_tag = {"VALUE", "a constant"};

static bool tag_instruction(void *data, const tapvm_instruction *instruction)
{
    const char *name = instruction->opcode->name;
    if (strstr(name, "add") || strstr(name, "const")) {
        tapvm_probe *probe;
        assert_no_error(tapvm_probe_at(data, instruction->offset, &probe));
        assert_no_error(tapvm_probe_add_tag(probe, strstr(name, "add") ? &add_tag : &value_tag));
    }
    return true;
}

static tapvm_error *tag_adds_and_values(void *data, tapvm_function *function)
{
    (void)data;
    return tapvm_function_instructions(function, tag_instruction, function);
}

static tapvm_prober *register_prober(struct rig *rig, tapvm_prober_options options)
{
    options.size = sizeof options;
    tapvm_prober *prober;
    assert_no_error(tapvm_prober_register(rig->instrumenter, &options, &prober));
    return prober;
}

static tapvm_listener *add_listener(struct rig *rig, tapvm_listener_options options)
{
    options.size = sizeof options;
    tapvm_listener *listener;
    assert_no_error(tapvm_listener_add(rig->instrumenter, &options, &listener));
    return listener;
}

static struct program *load_tagged_sum(struct rig *rig)
{
    register_prober(rig, (tapvm_prober_options){.visit = tag_adds_and_values});
    return rig_load(rig, &text_sum);
}

/* Attaches the counter, if there is one, to each. Returns how many there are. */
static size_t find_tagged(struct rig *rig, const tapvm_tag *tag, struct counter *counter)
{
    tapvm_probe_list found;
    assert_no_error(tapvm_probes_with_tag(rig->instrumenter, tag, &found));
    for (size_t i = 0; counter && i < found.count; i++)
        attach_counter(found.items[i], counter);
    free(found.items);
    return found.count;
}

struct heard {
    unsigned probes, tags;
};

static void count_probe(void *data, tapvm_probe *probe)
{
    (void)probe;
    ((struct heard *)data)->probes++;
}

static void count_tag(void *data, tapvm_probe *probe, const tapvm_tag *tag)
{
    ((struct heard *)data)->tags += tapvm_probe_has_tag(probe, tag);
}

static void a_prober_tags_what_a_listener_hears_and_lookup_finds(void **state)
{
    struct heard heard = {0};
    add_listener(*state, (tapvm_listener_options){
                             .data = &heard, .on_probe = count_probe, .on_tag = count_tag});
    struct program *program = load_tagged_sum(*state);
    assert_int_equal(heard.probes, 3);
    assert_int_equal(heard.tags, 3);

    struct counter adds = {0}, values = {0};
    assert_int_equal(find_tagged(*state, &add_tag, &adds), 1);
    assert_int_equal(find_tagged(*state, &value_tag, &values), 2);
    assert_int_equal(find_tagged(*state, NULL, NULL), 3);
    assert_int_equal(program_run(program), 13);
    expect_counter(&adds, 1, 1, 0);
    expect_counter(&values, 2, 2, 0);

    program_unload(program);
    assert_int_equal(find_tagged(*state, NULL, NULL), 0);
}

static void note_start(void *data, tapvm_unit *unit)
{
    note(data, "start:%s", tapvm_unit_name(unit));
}

static void note_end(void *data, tapvm_unit *unit)
{
    note(data, "end:%s", tapvm_unit_name(unit));
}

static void note_probe(void *data, tapvm_probe *probe)
{
    note(data, "probe:%s", tapvm_function_name(tapvm_probe_function(probe)));
}

static void note_tag(void *data, tapvm_probe *probe, const tapvm_tag *tag)
{
    (void)probe;
    note(data, "tag:%s", tag->name);
}

static void a_listener_hears_what_is_new_until_it_is_removed(void **state)
{
    struct rig *rig = *state;
    struct transcript heard = {0};
    add_listener(rig, (tapvm_listener_options){0});
    tapvm_listener *listener = add_listener(rig, (tapvm_listener_options){
                                                     .data = &heard,
                                                     .on_probing_start = note_start,
                                                     .on_probing_end = note_end,
                                                     .on_probe = note_probe,
                                                     .on_tag = note_tag,
                                                 });
    const tapvm_tag *function_tag = tapvm_standard_tag(TAPVM_TAG_FUNCTION);
    assert_no_error(tapvm_prober_register_standard(rig->instrumenter, function_tag, NULL));
    struct program *program = rig_load(rig, &text_call);
    expect_transcript(&heard,
                      "start:guest probe:sum tag:function probe:run tag:function end:guest");

    tapvm_probe *probe = program_probe(program, "sum", NULL, 0);
    assert_no_error(tapvm_probe_add_tag(probe, function_tag));
    assert_no_error(tapvm_probe_add_tag(probe, &add_tag));
    expect_transcript(&heard, "tag:ADD");
    assert_ptr_equal(tapvm_probe_tag(probe, 0), function_tag);
    assert_ptr_equal(tapvm_probe_tag(probe, 1), &add_tag);
    assert_null(tapvm_probe_tag(probe, 2));

    tapvm_listener_remove(listener);
    program_probe(program, "sum", "add", 0);
    expect_transcript(&heard, "");
}

static tapvm_error *note_visit(void *data, tapvm_function *function)
{
    note(data, "%s", tapvm_function_name(function));
    return NULL;
}

static void a_prober_visits_the_functions_loaded_while_it_is_registered(void **state)
{
    struct transcript visited = {0};
    rig_load(*state, &text_sum);
    tapvm_prober *prober =
        register_prober(*state, (tapvm_prober_options){.data = &visited, .visit = note_visit});
    expect_transcript(&visited, "");
    rig_load(*state, &text_call);
    expect_transcript(&visited, "sum run");
    tapvm_prober_unregister(prober);
    rig_load(*state, &text_sum);
    expect_transcript(&visited, "");

    register_prober(*state, (tapvm_prober_options){
                                .data = &visited, .visit = note_visit, .visit_loaded = true});
    expect_transcript(&visited, "run sum run run");
}

static tapvm_error *refuse_to_visit(void *data, tapvm_function *function)
{
    (void)data, (void)function;
    return tapvm_error_new(TAPVM_ERROR_LIMIT, "too tired");
}

static void a_probers_error_fails_the_load_or_the_registration(void **state)
{
    struct rig *rig = *state;
    load_tagged_sum(rig);
    tapvm_prober_options options = {.size = sizeof options, .visit = refuse_to_visit};
    tapvm_prober *prober = register_prober(rig, options);
    struct program *program;
    expect_failure(rig_try_load(rig, &text_call, &program), TAPVM_ERROR_LIMIT,
                   "a prober failed on sum in guest: too tired");
    assert_int_equal(find_tagged(rig, NULL, NULL), 3);
    tapvm_prober_unregister(prober);

    options.visit_loaded = true;
    expect_failure(tapvm_prober_register(rig->instrumenter, &options, &prober), TAPVM_ERROR_LIMIT,
                   "too tired");
    assert_null(prober);
    assert_int_equal(program_run(rig_load(rig, &text_call)), 13);
}

static void standard_tags_have_names_and_descriptions(void **state)
{
    struct rig *rig = *state;
    struct transcript names = {0};
    const tapvm_tag *tag;
    for (tapvm_standard_tag_id id = 0; (tag = tapvm_standard_tag(id)); id++) {
        note(&names, "%s,", tag->name);
        assert_true(strlen(tag->description) > strlen(tag->name));
    }
    expect_transcript(&names, "function, call, loop, branch, memory access, statement,");
    expect_failure(tapvm_prober_register_standard(rig->instrumenter, &add_tag, NULL),
                   TAPVM_ERROR_USAGE, "tapvm_standard_tag");
}

static void expect_standard(struct rig *rig, tapvm_standard_tag_id id, const char *opcodes)
{
    struct transcript names = {0};
    tapvm_probe_list found;
    assert_no_error(tapvm_probes_with_tag(rig->instrumenter, tapvm_standard_tag(id), &found));
    for (size_t i = 0; i < found.count; i++) {
        const tapvm_opcode *opcode = tapvm_probe_opcode(found.items[i]);
        note(&names, "%s",
             opcode ? opcode->name : tapvm_function_name(tapvm_probe_function(found.items[i])));
    }
    free(found.items);
    expect_transcript(&names, opcodes);
}

static void the_standard_prober_tags_webassembly(void **state)
{
    struct rig *rig = *state;
    const char *wat =
        "(module " HOOK_IMPORT "(memory 1)" FUNC_RUN "(loop (br_if 0 (i32.load (i32.const 0))))"
        "(i32.store (i32.const 0) (i32.const 1))"
        "(return (call $hook (i32.const 13)))))";
    struct program *program = rig_load(rig, &(struct program_text){.wat = wat});
    assert_no_error(tapvm_prober_register_standard(rig->instrumenter, NULL, NULL));
    expect_standard(rig, TAPVM_TAG_FUNCTION, "run");
    expect_standard(rig, TAPVM_TAG_CALL, "call");
    expect_standard(rig, TAPVM_TAG_LOOP, "loop");
    expect_standard(rig, TAPVM_TAG_BRANCH, "br_if return");
    expect_standard(rig, TAPVM_TAG_MEMORY_ACCESS, "i32.load i32.store");
    expect_standard(rig, TAPVM_TAG_STATEMENT, "");
    assert_int_equal(tapvm_function_needs(program_function(program, "run")), 0);
    assert_int_equal(program_run(program), 13);
}

static const struct program_text text_lines = {
    .tree = "(func six 6)\n"
            "(func run\n"
            "  (add (call 0)\n"
            "       (wrap 7)))",
    .c = "#line 1 \"garden/trees/sum.c\"\n"
         "int run(void) {\n"
         "    int sum = 7;\n"
         "    for (int i = 0; i < 3; i++)\n"
         "        sum += 2;\n"
         "    if (sum != 13)\n"
         "        sum = 0;\n"
         "    return sum;\n"
         "}\n",
};

static void the_standard_prober_passes_over_wrappers_and_lite_probes(void **state)
{
    struct rig *rig = *state;
    struct program *program = rig_load(rig, &text_lines);
    assert_no_error(
        tapvm_probe_lite(program_function(program, "six"), TAPVM_WHOLE_FUNCTION, note_site, NULL));
    assert_no_error(tapvm_prober_register_standard(rig->instrumenter, NULL, NULL));
    expect_standard(rig, TAPVM_TAG_FUNCTION, "run");
    expect_standard(rig, TAPVM_TAG_CALL, "call");
    expect_standard(rig, TAPVM_TAG_STATEMENT, "const add const");
}

static void statements_count_the_lines_of_a_c_program(void **state)
{
    struct rig *rig = *state;
    assert_no_error(tapvm_prober_register_standard(rig->instrumenter,
                                                   tapvm_standard_tag(TAPVM_TAG_STATEMENT), NULL));
    struct program *program = rig_load(rig, &text_lines);
    static const unsigned runs_of_line[] = {[2] = 1, [4] = 3, [5] = 1, [6] = 0, [7] = 1};
    static const unsigned lines[] = {2, 4, 5, 6, 7};
    struct counter counters[COUNT_OF(runs_of_line)] = {0};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        tapvm_probe_list found;
        assert_no_error(tapvm_probes_at_line(rig->instrumenter, "sum.c", lines[i], &found));
        assert_int_not_equal(found.count, 0);
        assert_int_equal(tapvm_probe_source(found.items[0]).line, lines[i]);
        attach_counter(found.items[0], &counters[lines[i]]);
        free(found.items);
    }
    assert_int_equal(program_run(program), 13);
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        assert_int_equal(counters[lines[i]].enters, runs_of_line[lines[i]]);
}

static void expect_section(struct rig *rig, tapvm_source_section section, const char *places)
{
    struct transcript seen = {0};
    tapvm_probe_list found;
    assert_no_error(tapvm_probes_in_section(rig->instrumenter, &section, &found));
    for (size_t i = 0; i < found.count; i++) {
        tapvm_source source = tapvm_probe_source(found.items[i]);
        note(&seen, "%u:%u", source.line, source.column);
        tapvm_function *function = tapvm_probe_function(found.items[i]);
        tapvm_source_frame frames[2];
        assert_int_equal(
            tapvm_function_frames(function, tapvm_probe_offset(found.items[i]), frames, 2), 1);
        assert_string_equal(frames[0].function, tapvm_function_name(function));
        assert_int_equal(frames[0].source.line, source.line);
    }
    free(found.items);
    expect_transcript(&seen, places);
}

static void a_section_is_a_range_of_lines_and_columns_in_one_file(void **state)
{
    struct rig *rig = *state;
    assert_no_error(tapvm_prober_register_standard(rig->instrumenter, NULL, NULL));
    rig_load(rig, &text_lines);
    expect_section(rig, (tapvm_source_section){NULL, 1, 0, 9, 0}, "1:1 1:11 2:1 3:3 3:8 4:14");
    expect_section(rig, (tapvm_source_section){"garden/trees/sum.tree", 3, 0, 3, 0}, "3:3 3:8");
    expect_section(rig, (tapvm_source_section){"trees/sum.tree", 1, 11, 3, 7}, "1:11 2:1 3:3");
    expect_section(rig, (tapvm_source_section){"sum.tree", 3, 4, 4, 14}, "3:8 4:14");
    expect_section(rig, (tapvm_source_section){"um.tree", 1, 0, 9, 0}, "");
    expect_section(rig, (tapvm_source_section){"my/garden/trees/sum.tree", 1, 0, 9, 0}, "");
    expect_section(rig, (tapvm_source_section){NULL, 4, 0, 3, 0}, "");

    tapvm_probe_list found;
    assert_no_error(tapvm_probes_at_line(rig->instrumenter, "sum.tree", 3, &found));
    assert_int_equal(found.count, 2);
    free(found.items);
}

static void a_section_finds_the_probes_of_a_c_expression(void **state)
{
    struct rig *rig = *state;
    assert_no_error(tapvm_prober_register_standard(
        rig->instrumenter, tapvm_standard_tag(TAPVM_TAG_MEMORY_ACCESS), NULL));
    rig_load(rig, &text_lines);
    expect_section(rig, (tapvm_source_section){"trees/sum.c", 3, 20, 3, 25}, "3:21");
    expect_section(rig, (tapvm_source_section){"sum.c", 5, 0, 6, 0}, "5:9 6:13");
    expect_section(rig, (tapvm_source_section){"other.c", 1, 0, 9, 0}, "");
}

static void note_trap(void *data, tapvm_probe *probe, const tapvm_frame *frame)
{
    assert_ptr_equal(tapvm_probe_function(probe), tapvm_frame_function(frame));
    note_site(data, frame);
}

static void the_tag_trap_fires_at_its_tag_even_on_probes_tagged_later(void **state)
{
    struct rig *rig = *state;
    struct program *program = load_tagged_sum(rig);
    struct transcript seen = {0};
    assert_no_error(tapvm_tag_trap_set(rig->instrumenter, &value_tag, note_trap, &seen));
    assert_int_equal(program_run(program), 13);
    expect_transcript(&seen, "const const");

    tapvm_probe *whole = program_probe(program, "run", NULL, 0);
    tapvm_instrument *recorder = attach_recorder(whole, &seen);
    assert_no_error(tapvm_probe_add_tag(whole, &value_tag));
    assert_int_equal(program_run(program), 13);
    expect_transcript(&seen, "run >run const const <run=13");
    assert_int_equal(program_run(rig_load(rig, &text_call)), 13);
    expect_transcript(&seen, "const const");

    tapvm_instrument_dispose(recorder);
    assert_no_error(tapvm_tag_trap_clear(rig->instrumenter));
    assert_int_equal(tapvm_function_needs(program_function(program, "run")), 0);
    assert_int_equal(program_run(program), 13);
    expect_transcript(&seen, "");
}

static void there_is_one_tag_trap_at_a_time(void **state)
{
    struct rig *rig = *state;
    struct program *program = load_tagged_sum(rig);
    struct transcript seen = {0};
    expect_failure(tapvm_tag_trap_clear(rig->instrumenter), TAPVM_ERROR_USAGE, "none is set");
    assert_no_error(tapvm_tag_trap_set(rig->instrumenter, &add_tag, note_trap, &seen));
    expect_failure(tapvm_tag_trap_set(rig->instrumenter, &value_tag, note_trap, &seen),
                   TAPVM_ERROR_USAGE, "one is set on ADD");
    assert_int_equal(program_run(program), 13);
    expect_transcript(&seen, "add");
    assert_no_error(tapvm_tag_trap_clear(rig->instrumenter));
    expect_failure(tapvm_tag_trap_clear(rig->instrumenter), TAPVM_ERROR_USAGE, "none is set");

    assert_no_error(tapvm_tag_trap_set(rig->instrumenter, &value_tag, note_trap, &seen));
    assert_int_equal(program_run(program), 13);
    expect_transcript(&seen, "const const");
}

static void clear_own_trap(void *data, tapvm_probe *probe, const tapvm_frame *frame)
{
    (void)probe;
    struct rig *rig = data;
    assert_no_error(tapvm_tag_trap_clear(rig->instrumenter));
    tapvm_frame_kill(frame, "stopped at a value");
}

static void a_tag_trap_can_clear_itself_and_kill(void **state)
{
    struct rig *rig = *state;
    struct program *program = load_tagged_sum(rig);
    assert_no_error(tapvm_tag_trap_set(rig->instrumenter, &value_tag, clear_own_trap, rig));
    int32_t result;
    expect_failure(program_try(program, 0, &result), TAPVM_ERROR_KILLED, "stopped at a value");
    assert_int_equal(program_run(program), 13);
}

static void note_tag_value(void *data, tapvm_probe *probe, const tapvm_tag *tag, void *value)
{
    assert_ptr_equal(tapvm_probe_tag_value(probe, tag), value);
    note(data, "%s=%s", tag->name, value ? (char *)value : "none");
}

static void a_tag_carries_one_value_which_listeners_receive(void **state)
{
    static char six[] = "six", seven[] = "seven";
    struct transcript seen = {0};
    add_listener(*state, (tapvm_listener_options){.data = &seen, .on_tag_value = note_tag_value});
    tapvm_probe *probe = program_probe(rig_load(*state, &text_sum), "run", "const", 0);
    assert_no_error(tapvm_probe_add_tag_value(probe, &value_tag, six));
    assert_no_error(tapvm_probe_add_tag_value(probe, &value_tag, six));
    assert_no_error(tapvm_probe_add_tag(probe, &value_tag));
    assert_no_error(tapvm_probe_add_tag(probe, &add_tag));
    expect_failure(tapvm_probe_add_tag_value(probe, &value_tag, seven), TAPVM_ERROR_USAGE,
                   "another value");
    expect_transcript(&seen, "VALUE=six ADD=none");
    /* Neither language says where a site's source ends. */
    assert_false(tapvm_probe_extent(probe, &(tapvm_source_section){0}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_BOTH(a_tag_carries_one_value_which_listeners_receive),
        IN_BOTH(a_prober_tags_what_a_listener_hears_and_lookup_finds),
        IN_BOTH(a_listener_hears_what_is_new_until_it_is_removed),
        IN_BOTH(a_prober_visits_the_functions_loaded_while_it_is_registered),
        IN_BOTH(a_probers_error_fails_the_load_or_the_registration),
        IN_TREE(standard_tags_have_names_and_descriptions),
        IN_WASM(the_standard_prober_tags_webassembly),
        IN_TREE(the_standard_prober_passes_over_wrappers_and_lite_probes),
        IN_WASM(statements_count_the_lines_of_a_c_program),
        IN_TREE(a_section_is_a_range_of_lines_and_columns_in_one_file),
        IN_WASM(a_section_finds_the_probes_of_a_c_expression),
        IN_BOTH(the_tag_trap_fires_at_its_tag_even_on_probes_tagged_later),
        IN_BOTH(there_is_one_tag_trap_at_a_time),
        IN_BOTH(a_tag_trap_can_clear_itself_and_kill),
    };
    return cmocka_run_group_tests_name("tags", tests, NULL, NULL);
}
