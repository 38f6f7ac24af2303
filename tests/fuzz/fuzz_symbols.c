/* Names, DWARF and listings. An input is a module, or else one symbol to demangle. */
#include <stdlib.h>

#include "tests/fuzz/fuzzer.h"
#include "vm/module/section.h"
#include "vm/symbols/demangle.h"

static bool describe_instruction(void *function, const tapvm_instruction *instruction)
{
    char immediates[48];
    tapvm_function_immediates(function, instruction->offset, immediates, sizeof(immediates));
    require_printable(immediates);
    require_printable(tapvm_function_source(function, instruction->offset).file);
    return true;
}

static void describe_function(tapvm_function *function)
{
    REQUIRE(*tapvm_function_name(function));
    require_printable(tapvm_function_name(function));
    require_printable(tapvm_function_language(function));
    require_printable(tapvm_function_source(function, TAPVM_WHOLE_FUNCTION).file);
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
