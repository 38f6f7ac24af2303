/* Names, DWARF's lines and types, and listings. An input is a module, or else one symbol to
 * demangle. */
#include <stdlib.h>

#include "probes/core/instrumenter_queries.h"
#include "tests/fuzz/fuzzer.h"
#include "vm/module/section.h"
#include "vm/state/module.h"
#include "vm/symbols/demangle.h"
#include "vm/symbols/variables/variables.h"

static void describe_frames(tapvm_function *function, uint32_t offset)
{
    tapvm_source_frame frames[TAPVM_MAX_SOURCE_FRAMES];
    size_t count = tapvm_function_frames(function, offset, frames, TAPVM_MAX_SOURCE_FRAMES);
    REQUIRE(count > 0 && count <= TAPVM_MAX_SOURCE_FRAMES);
    for (size_t i = 0; i < count; i++) {
        REQUIRE(frames[i].function && *frames[i].function);
        require_printable(frames[i].function);
        require_printable(frames[i].source.file);
        REQUIRE(frames[i].source.file || !frames[i].source.line);
    }
}

static bool describe_instruction(void *function, const tapvm_instruction *instruction)
{
    char immediates[48];
    tapvm_function_immediates(function, instruction->offset, immediates, sizeof(immediates));
    require_printable(immediates);
    require_printable(tapvm_function_source(function, instruction->offset).file);
    describe_frames(function, instruction->offset);
    return true;
}

static void describe_function(tapvm_function *function)
{
    REQUIRE(*tapvm_function_name(function));
    require_printable(tapvm_function_name(function));
    require_printable(tapvm_function_language(function));
    require_printable(tapvm_function_source(function, TAPVM_WHOLE_FUNCTION).file);
    for (size_t i = 0; function_inlined(function, i); i++)
        require_printable(function_inlined(function, i));
    if (tapvm_function_has_body(function))
        require_no_error(tapvm_function_instructions(function, describe_instruction, function));
}

static void check_number(const struct source_number *number)
{
    REQUIRE(number->load_count <= SOURCE_MAX_LOADS);
    REQUIRE(number->bits > 0 && number->low_bit + number->bits <= 64);
    for (uint32_t i = 0; i < number->load_count; i++)
        REQUIRE(number->loads[i].bytes <= 8 && __builtin_popcount(number->loads[i].bytes) == 1);
}

/* The members are those of the seeds. */
static void explore(const struct source_value *value, unsigned depth)
{
    static const char *const members[] = {"next", "level", "grid", "high", "absent"};
    struct source_reading reading;
    uint64_t address;
    uint32_t size;
    if (succeeded(source_read(value, &reading)))
        check_number(&reading.number);
    succeeded(source_extent(value, &address, &size));
    for (size_t i = 0; depth > 0 && i <= COUNT_OF(members); i++) {
        struct source_value part = *value;
        if (succeeded(i < COUNT_OF(members) ? source_member(&part, members[i])
                                            : source_element(&part, 1)))
            explore(&part, depth - 1);
    }
}

static void describe_variables(const struct wasm_module *module, uint32_t function)
{
    const char *names[SOURCE_MAX_PARAMETERS + 2] = {"settings", "absent"};
    size_t count = 0;
    source_parameters(module, function, names + 2, &count);
    struct source_value value;
    for (size_t i = 0; i < count + 2; i++) {
        require_printable(names[i]);
        if (succeeded(source_find(module, function, names[i], &value)))
            explore(&value, 2);
    }
    if (succeeded(source_result(module, function, &value)))
        explore(&value, 1);
}

static void describe_module(const uint8_t *bytes, size_t size)
{
    tapvm_module *module = NULL;
    if (!succeeded(tapvm_module_parse(shared_engine(TAPVM_TIERING_INTERPRETED), "input", bytes,
                                      size, &module)))
        return;
    tapvm_unit *unit = tapvm_module_unit(module);
    require_printable(tapvm_unit_name(unit));
    for (uint32_t i = 0; i < tapvm_unit_function_count(unit); i++) {
        describe_function(tapvm_unit_function(unit, i));
        describe_variables(module->wasm, i);
    }
    tapvm_module_free(module);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (succeeded(check_preamble(bytes, size))) {
        describe_module(bytes, size);
    } else {
        char *name = demangle(bytes, size);
        require_printable(name);
        free(name);
    }
    return 0;
}
