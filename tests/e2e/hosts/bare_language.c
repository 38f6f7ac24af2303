/*
 * A language with nothing but <tapvm/language.h>. Its one function starts with a loop of five
 * turns, and is called three times. Then it reads its input to the end.
 */
#include <stdio.h>
#include <string.h>
#include <tapvm/language.h>
#include <unistd.h>

enum {
    CALLS,
    TURNS
};

static const tapvm_opcode turn = {.name = "turn", .traits = TAPVM_TRAIT_BRANCH};

static void describe(void *unit, uint32_t function, unsigned wanted, tapvm_function_info *info)
{
    (void)unit, (void)function;
    info->has_body = true;
    info->name = wanted & TAPVM_WANT_NAME ? strdup("spin") : NULL;
}

static tapvm_error *visit_code(void *unit, uint32_t function, tapvm_code_visitor *visit, void *data)
{
    (void)unit, (void)function;
    if (visit(data, NULL, CALLS))
        visit(data, &(tapvm_instruction){.opcode = &turn}, TURNS);
    return NULL;
}

static void invalidate(void *unit, uint32_t function, const char *cause)
{
    (void)unit, (void)function, (void)cause;
}

int main(void)
{
    static const tapvm_language language = {.size = sizeof language,
                                            .name = "Bare\033",
                                            .opcodes = &turn,
                                            .opcode_count = 1,
                                            .describe = describe,
                                            .visit_code = visit_code,
                                            .invalidate = invalidate};
    tapvm_unit_options options = {
        .size = sizeof options, .name = "bare", .function_count = 1, .counter_count = 2};
    tapvm_instrumenter *instrumenter;
    tapvm_unit *unit;
    tapvm_counters *counters;
    if (tapvm_instrumenter_new(&language, NULL, &instrumenter) ||
        tapvm_unit_load(instrumenter, &options, &unit) ||
        tapvm_counters_new(unit, (uint32_t)getpid(), &counters))
        return 1;
    tapvm_function *function = tapvm_unit_function(unit, 0);
    if (tapvm_function_needs(function) & TAPVM_NEEDS_COUNTS) {
        tapvm_function_begin_counting(function);
        uint64_t *array = tapvm_counters_array(counters, TAPVM_INTERPRETED);
        __atomic_store_n(&array[CALLS], 3, __ATOMIC_RELAXED);
        __atomic_store_n(&array[TURNS], 15, __ATOMIC_RELAXED);
    }
    puts("up");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    tapvm_counters_free(counters);
    tapvm_unit_unload(unit);
    tapvm_instrumenter_free(instrumenter);
    return 0;
}
