/* Go's tables, and the reading of its code by them. An input is a module. */
#include <stdlib.h>

#include "probes/base/array.h"
#include "tests/fuzz/fuzzer.h"
#include "vm/decode/module_reading.h"
#include "vm/module/instruction.h"
#include "vm/symbols/go/go_stack.h"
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

#define STACK_WORDS 32

/* The module's own bytes serve as a stack, in which most words are pcs. */
static uint64_t read_stack(const void *memory, uint64_t address)
{
    const struct wasm_bytes *bytes = memory;
    uint8_t byte = bytes->data[bytes->size - 1 - address / GO_WORD_BYTES % bytes->size];
    return (uint64_t)(GO_FIRST_TABLE_SLOT + byte % 3) << GO_PLACE_BITS | byte / 3 % 5;
}

/* From every offset, since a tracer may name one that is no instruction's. */
static void check_unwinding(const struct wasm_module *module, const struct go_program *program,
                            uint32_t function)
{
    struct go_runtime runtime = {
        .module = module, .program = program, .resume_loops = {GO_NO_FUNCTION, function + 1}};
    struct go_stack stack = {.read = read_stack,
                             .memory = &module->bytes,
                             .sp = GO_WORD_BYTES,
                             .top = (uint64_t)STACK_WORDS * GO_WORD_BYTES,
                             .known_end =
                                 (uint64_t)(module->bytes.size % STACK_WORDS) * GO_WORD_BYTES,
                             .saved_pc = read_stack(&module->bytes, 0)};
    const struct wasm_function *body = &module->functions[function];
    struct go_stack_frames frames = {0};
    for (uint32_t offset = body->code_offset; offset <= body->end_offset; offset++) {
        struct go_stack_frame given[] = {
            {function, offset, 0}, {function, offset, 1}, {function + 1, offset, 2}};
        for (size_t first = 0; first < COUNT_OF(given); first++) {
            struct go_stack_frames wasm = {.items = given + first,
                                           .count = COUNT_OF(given) - first};
            go_stack_of_running(&runtime, &stack, &wasm, STACK_WORDS, &frames);
            REQUIRE(frames.count <= COUNT_OF(given) + STACK_WORDS);
            for (size_t i = 0; i < frames.count; i++)
                REQUIRE(frames.items[i].origin != GO_SUSPENDED ||
                        go_function(program, frames.items[i].function));
        }
    }
    free(frames.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct wasm_module *module;
    if (!succeeded(wasm_module_parse("input", bytes, size, &module)))
        return 0;
    const struct go_program *program = go_program_of(module);
    for (uint32_t i = module->imported[WASM_FUNCTION]; i < module->function_count; i++) {
        check_function(module, program, i);
        if (program)
            check_unwinding(module, program, i);
    }
    const char *warning = wasm_next_source_warning(module);
    REQUIRE(warning || program || !go_made_module(module));
    require_printable(warning);
    wasm_module_free(module);
    return 0;
}
