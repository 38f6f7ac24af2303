/* Go's tables, and the reading of its code by them. An input is a module. */
#include <stdlib.h>

#include "probes/base/array.h"
#include "tests/fuzz/fuzzer.h"
#include "vm/decode/module_reading.h"
#include "vm/module/instruction.h"
#include "vm/symbols/go/go_program.h"
#include "vm/symbols/symbols.h"

static void check_place(const struct wasm_module *module, const struct go_program *program,
                        uint32_t function, uint64_t pc)
{
    REQUIRE(go_function_at(program, pc) == function);
    struct go_frame frames[GO_MAX_INLINING];
    size_t count = go_frames_at(program, pc, frames, COUNT_OF(frames));
    REQUIRE(count > 0 && frames[count - 1].function == go_function(program, function)->name);
    for (size_t i = 0; i < count; i++) {
        REQUIRE(frames[i].function);
        require_printable(frames[i].function);
        require_printable(frames[i].file);
    }
    REQUIRE(go_frame_bytes_at(program, pc) <= INT32_MAX);
    uint32_t offset = go_offset_of(program, pc);
    const struct wasm_function *body = &module->functions[function];
    REQUIRE(!offset || (offset >= body->code_offset && offset < body->end_offset));
}

static void check_function(const struct wasm_module *module, const struct go_program *program,
                           uint32_t function)
{
    char *name = wasm_function_name(module, function);
    require_printable(name);
    free(name);
    require_printable(wasm_function_source_name(module, function));
    require_printable(wasm_source(module, function, TAPVM_WHOLE_FUNCTION).file);
    for (size_t i = 0; wasm_inlined_function(module, function, i); i++)
        require_printable(wasm_inlined_function(module, function, i));
    struct wasm_instruction at = {.next_offset = module->functions[function].code_offset};
    while (at.next_offset < module->functions[function].end_offset) {
        wasm_decode(module, at.next_offset, &at);
        require_printable(wasm_source(module, function, at.offset).file);
        uint64_t pc = program ? go_pc_at(program, function, at.offset) : 0;
        REQUIRE(!pc || go_function_at(program, pc) == function);
    }
    for (uint32_t place = 0; program && place < go_function(program, function)->place_count;
         place++)
        check_place(module, program, function, go_entry_pc(program, function) + place);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct wasm_module *module;
    if (!succeeded(wasm_module_parse("input", bytes, size, &module)))
        return 0;
    const struct go_program *program = go_program_of(module);
    for (uint32_t i = module->imported[WASM_FUNCTION]; i < module->function_count; i++)
        check_function(module, program, i);
    const char *warning = wasm_next_source_warning(module);
    REQUIRE(warning || program || !go_made_module(module));
    require_printable(warning);
    wasm_module_free(module);
    return 0;
}
