/* Debug files and source maps. An input is a module, the text "ASIDE", and a file of symbols. */
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzzer.h"
#include "vm/decode/module_reading.h"
#include "vm/symbols/aside/build_id.h"
#include "vm/symbols/aside/symbol_file.h"
#include "vm/symbols/symbols.h"

#define SEPARATOR "ASIDE"

static void describe_function(const struct wasm_module *module, uint32_t function)
{
    char *name = wasm_function_name(module, function);
    require_printable(name);
    free(name);
    require_printable(wasm_source(module, function, TAPVM_WHOLE_FUNCTION).file);
    const struct wasm_function *body = &module->functions[function];
    for (uint32_t offset = body->body_offset; offset <= body->end_offset; offset++) {
        struct source_frame frames[SOURCE_MAX_FRAMES];
        size_t count = wasm_source_frames(module, function, offset, frames, SOURCE_MAX_FRAMES);
        for (size_t i = 0; i < count; i++) {
            require_printable(frames[i].function);
            require_printable(frames[i].file);
            REQUIRE(frames[i].file || !frames[i].line);
        }
    }
}

static void apply(const struct wasm_module *module, const uint8_t *bytes, size_t size)
{
    uint8_t *copy = malloc(size + 1);
    REQUIRE(copy);
    memcpy(copy, bytes, size);
    struct symbol_file *file;
    const char *doubt;
    if (succeeded(symbol_file_parse((struct wasm_bytes){copy, (uint32_t)size}, &file)))
        succeeded(symbol_file_apply(file, module, &doubt));
    symbol_file_release(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const uint8_t *separator = memmem(bytes, size, SEPARATOR, strlen(SEPARATOR));
    struct wasm_module *module = NULL;
    if (!separator ||
        !succeeded(wasm_module_parse("input", bytes, (size_t)(separator - bytes), &module)))
        return 0;
    require_printable(wasm_build_id(module).text);
    for (size_t i = 0; i < module->links.count; i++)
        require_printable(module->links.paths[i]);
    const uint8_t *rest = separator + strlen(SEPARATOR);
    apply(module, rest, (size_t)(bytes + size - rest));
    for (uint32_t i = 0; i < module->function_count; i++)
        describe_function(module, i);
    for (const char *warning; (warning = wasm_next_source_warning(module));)
        require_printable(warning);
    wasm_module_free(module);
    return 0;
}
