/*
 * Stored code does what the interpreter does, and no section's bytes, however wrong, do harm.
 * SEEDS=N tries more generated programs.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "tests/unit/support/comparison.h"
#include "tests/unit/support/rig.h"
#include "vm/arch/cpu.h"
#include "vm/precompiled/code_section.h"
#include "vm/precompiled/record.h"

#define DEFAULT_SEEDS 8
#define MUTATIONS 20000

/* `sum` inlines `twice`, and has two loops, so each of its tables has several rows. */
static const char guest[] =
    "(module (func $twice (param i32) (result i32) (i32.add (local.get 0) (local.get 0)))"
    "  (func $sum (export \"sum\") (result i32) (local $i i32) (local $sum i32)"
    "    (loop $outer"
    "      (loop $inner"
    "        (local.set $sum (i32.add (local.get $sum) (call $twice (local.get $i))))"
    "        (br_if $inner (i32.rem_u (local.tee $i (i32.add (local.get $i) (i32.const 1)))"
    "                                 (i32.const 10))))"
    "      (br_if $outer (i32.ne (local.get $i) (i32.const 100))))"
    "    (local.get $sum)))";
#define GUEST_SUM 9900
#define SUM_FUNCTION 1

struct fixture {
    tapvm_engine *engine;
    unsigned warnings;
    char path[32];
};

static void count_warning(void *data, const char *message)
{
    (void)message;
    ((struct fixture *)data)->warnings++;
}

static int set_up(void **state)
{
    struct fixture *fixture = *state = malloc(sizeof(*fixture));
    assert_non_null(fixture);
    *fixture = (struct fixture){.path = "/tmp/tapvm-precompiled-XXXXXX"};
    close(mkstemp(fixture->path));
    tapvm_engine_options options = {.size = sizeof(options),
                                    .allow_precompiled = true,
                                    .on_warning = count_warning,
                                    .warning_data = fixture};
    assert_no_error(tapvm_engine_new(&options, &fixture->engine));
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    tapvm_engine_free(fixture->engine);
    unlink(fixture->path);
    free(fixture);
    return 0;
}

/* Frees the module. */
static binary compiled_bytes(const struct fixture *fixture, tapvm_module *module)
{
    assert_no_error(tapvm_module_compile(module, fixture->path, NULL));
    tapvm_module_free(module);
    size_t size;
    uint8_t *bytes = run_filter((const char *[]){"cat", fixture->path, NULL}, "", &size);
    return (binary){bytes, size, size};
}

static tapvm_module *parse(const struct fixture *fixture, const uint8_t *bytes, size_t size)
{
    tapvm_module *module = NULL;
    assert_no_error(tapvm_module_parse(fixture->engine, "test", bytes, size, &module));
    return module;
}

static int32_t run_sum(tapvm_module *module)
{
    tapvm_store *store = NULL;
    tapvm_instance *instance = NULL;
    tapvm_value result;
    assert_no_error(tapvm_store_new(module->engine, NULL, &store));
    assert_no_error(tapvm_instantiate(store, module, &instance));
    assert_no_error(tapvm_call(tapvm_instance_function(instance, "sum", 3), NULL, 0, &result, 1));
    tapvm_store_free(store);
    return result.i32;
}

static void the_checksum_is_crc32c(void **state)
{
    (void)state;
    assert_int_equal(checksum_of(0, "123456789", 9), 0xe3069283);
    assert_int_equal(checksum_of(checksum_of(0, "12", 2), "3456789", 7), 0xe3069283);
}

static void count_compilation(void *jobs, const tapvm_compilation *event)
{
    *(unsigned *)jobs += event->event == TAPVM_COMPILE_QUEUED;
}

static void add_compiled_counts(void *counts, const tapvm_counts *batch)
{
    assert_int_equal(batch->tier, TAPVM_COMPILED);
    counting_into(NULL).on_counts(counts, batch);
}

static void check_program(uint64_t seed, const binary *program, const binary *stored)
{
    struct counts expected = {0}, actual = {0};
    tapvm_tracer_options reference = counting_into(&expected), subject = counting_into(&actual);
    subject.on_counts = add_compiled_counts;
    char *plain = program_outcome(
        program, &(struct setup){.tiering = TAPVM_TIERING_INTERPRETED, .tracer = &reference});

    unsigned jobs = 0;
    tapvm_tracer_options witness = {
        .size = sizeof(witness), .data = &jobs, .on_compilation = count_compilation};
    struct setup setup = {
        .tiering = TAPVM_TIERING_COMPILED, .allow_precompiled = true, .witness = &witness};
    expect_outcome(seed, stored, plain, "precompiled", setup);
    setup.tracer = &subject;
    expect_outcome(seed, stored, plain, "counting", setup);
    if (report_differences(&expected, &actual))
        fail_on(seed, stored);
    /* Frames leave at random, and come back in at the loop where they are. */
    setup.tracer = NULL;
    setup.stress_seed = "1";
    expect_outcome(seed, stored, plain, "stress", setup);
    assert_int_equal(jobs, 0);

    struct toggler toggler = {.random = seed};
    expect_outcome(
        seed, stored, plain, "toggled",
        (struct setup){.allow_precompiled = true, .in_host = toggle_tracer, .data = &toggler});
    free(plain);
}

static void generated_programs_have_the_interpreters_outcomes_and_counts(void **state)
{
    for (uint64_t seed = 0; seed < seed_count(DEFAULT_SEEDS); seed++) {
        binary program = generate_program(seed);
        binary stored = compiled_bytes(*state, parse(*state, program.items, program.count));
        check_program(seed, &program, &stored);
        free(program.items);
        free(stored.items);
    }
}

static void a_change_to_any_byte_of_the_section_is_noticed_once(void **state)
{
    struct fixture *fixture = *state;
    binary stored = compiled_bytes(fixture, wat_module(fixture->engine, guest));
    tapvm_module *module = parse(fixture, stored.items, stored.count);
    assert_non_null(module->precompiled);
    size_t size = trailer_in_memory(module->wasm, PRECOMPILED_SECTION).size;
    tapvm_module_free(module);

    for (size_t at = stored.count - size; at < stored.count; at++) {
        fixture->warnings = 0;
        stored.items[at] ^= 1 << at % 8;
        module = parse(fixture, stored.items, stored.count);
        stored.items[at] ^= 1 << at % 8;
        assert_null(module->precompiled);
        assert_int_equal(fixture->warnings, 1);
        tapvm_module_free(module);
    }
    free(stored.items);
}

static void a_section_that_is_cut_anywhere_is_refused(void **state)
{
    struct fixture *fixture = *state;
    binary stored = compiled_bytes(fixture, wat_module(fixture->engine, guest));
    tapvm_module *module = parse(fixture, stored.items, stored.count);
    struct stored_section section = {trailer_in_memory(module->wasm, PRECOMPILED_SECTION), NULL};
    while (section.place.size--)
        expect_failure(section_open(&section, module->wasm), TAPVM_ERROR_MALFORMED, "damaged");
    tapvm_module_free(module);
    free(stored.items);
}

/* What a stack walk does with an image. */
static void walk_sites(const struct image *image, const struct wasm_module *wasm)
{
    for (size_t i = 0; i < image->rows.count; i++)
        for (const struct native_site *site = image_site_at(image, image->rows.items[i].address);
             site; site = image_parent_site(image, site))
            assert_in_range(site->offset, wasm->functions[site->function].code_offset,
                            wasm->functions[site->function].end_offset);
}

static void a_mangled_record_is_refused_or_has_sound_tables(void **state)
{
    struct fixture *fixture = *state;
    binary stored = compiled_bytes(fixture, wat_module(fixture->engine, guest));
    tapvm_module *module = parse(fixture, stored.items, stored.count);
    struct stored_section section = {trailer_in_memory(module->wasm, PRECOMPILED_SECTION), NULL};
    struct recipe recipe = {.function = &module->functions[SUM_FUNCTION]};
    struct image image = {0};
    assert_no_error(section_open(&section, module->wasm));
    assert_no_error(section_read(&section, &recipe, &image));
    assert_int_equal(image.functions.count, 2);
    struct wasm_bytes record = record_pack(recipe.level, &image);
    image_free(&image);

    unsigned refused = 0;
    for (uint64_t i = 0, random = 1; i < MUTATIONS; i++) {
        uint32_t size = i % 8 ? record.size : 1 + next_random(&random) % record.size;
        uint8_t *bytes = malloc(size);
        assert_non_null(bytes);
        memcpy(bytes, record.data, size);
        bytes[next_random(&random) % size] = (uint8_t)next_random(&random);
        image = (struct image){0};
        if (record_unpack((struct wasm_bytes){bytes, size}, &recipe, &image))
            walk_sites(&image, module->wasm);
        else
            refused++;
        image_free(&image);
        free(bytes);
    }
    assert_in_range(refused, MUTATIONS / 8, MUTATIONS - 1);
    free((void *)record.data);
    free(section.index);
    tapvm_module_free(module);
    free(stored.items);
}

static void a_file_that_is_cut_after_loading_costs_only_speed(void **state)
{
    struct fixture *fixture = *state;
    free(compiled_bytes(fixture, wat_module(fixture->engine, guest)).items);
    tapvm_module *module = NULL;
    assert_no_error(tapvm_module_load(fixture->engine, fixture->path, &module));
    assert_int_equal(fixture->warnings, 0);
    assert_int_equal(truncate(fixture->path, 0), 0);
    assert_int_equal(run_sum(module), GUEST_SUM);
    assert_int_equal(run_sum(module), GUEST_SUM);
    assert_int_equal(fixture->warnings, 1);
    tapvm_module_free(module);
}

struct progress {
    uint64_t done_bytes, total_bytes;
    bool goes_on;
};

static bool note_progress(void *data, uint64_t done_bytes, uint64_t total_bytes)
{
    struct progress *progress = data;
    assert_in_range(done_bytes, progress->done_bytes, total_bytes);
    progress->done_bytes = done_bytes;
    progress->total_bytes = total_bytes;
    return progress->goes_on;
}

static void progress_can_cancel_and_otherwise_reaches_its_total(void **state)
{
    struct fixture *fixture = *state;
    tapvm_module *module = wat_module(fixture->engine, guest);
    struct progress progress = {0};
    tapvm_compile_options options = {
        .size = sizeof(options), .on_progress = note_progress, .progress_data = &progress};
    expect_failure(tapvm_module_compile(module, fixture->path, &options), TAPVM_ERROR_KILLED,
                   "cancelled");
    struct stat status;
    assert_int_equal(stat(fixture->path, &status), 0);
    assert_int_equal(status.st_size, 0);

    progress = (struct progress){.goes_on = true};
    assert_no_error(tapvm_module_compile(module, fixture->path, &options));
    assert_int_equal(progress.done_bytes, function_body_bytes(&module->functions[0]) +
                                              function_body_bytes(&module->functions[1]));
    assert_int_equal(progress.total_bytes, progress.done_bytes);
    tapvm_module_free(module);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_checksum_is_crc32c),
        TEST(generated_programs_have_the_interpreters_outcomes_and_counts),
        TEST(a_change_to_any_byte_of_the_section_is_noticed_once),
        TEST(a_section_that_is_cut_anywhere_is_refused),
        TEST(a_mangled_record_is_refused_or_has_sound_tables),
        TEST(a_file_that_is_cut_after_loading_costs_only_speed),
        TEST(progress_can_cancel_and_otherwise_reaches_its_total),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
