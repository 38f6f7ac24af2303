/* Names, DWARF and listings. An input is a module, or else one symbol to demangle. */
#include <stdlib.h>

#include "probes/core/instrumenter_queries.h"
#include "tests/fuzz/fuzzer.h"
#include "vm/module/section.h"
#include "vm/symbols/demangle.h"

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

static void describe_module(const uint8_t *bytes, size_t size)
{
    tapvm_module *module = NULL;
    if (!succeeded(tapvm_module_parse(shared_engine(TAPVM_TIERING_INTERPRETED), "input", bytes,
                                      size, &module)))
        return;
    tapvm_unit *unit = tapvm_module_unit(module);
    require_printable(tapvm_unit_name(unit));
    for (uint32_t i = 0; i < tapvm_unit_function_count(unit); i++)
        describe_function(tapvm_unit_function(unit, i));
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
