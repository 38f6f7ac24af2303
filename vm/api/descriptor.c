/* WebAssembly's descriptor: its instruction set, modules as bytes, and the engine's switches. */
#include <tapvm/descriptor.h>

#include <stdlib.h>
#include <string.h>

#include "probes/base/error.h"
#include "vm/api/language.h"
#include "vm/module/opcode.h"
#include "vm/state/module.h"

const tapvm_opcode *tapvm_instruction_set(size_t *count)
{
    *count = OPCODE_COUNT;
    return opcode_rows;
}

tapvm_error *tapvm_instruction_set_dump(FILE *stream)
{
    return tapvm_language_dump(&wasm_language, stream);
}

/* A module never changes, so the bytes that it came from are its exact serial form. */
tapvm_error *tapvm_module_serialize(const tapvm_module *module, void **bytes, size_t *size)
{
    struct wasm_bytes own = module->wasm->bytes;
    void *copy = malloc(own.size);
    if (!copy)
        return error_out_of_memory();
    *bytes = memcpy(copy, own.data, own.size);
    *size = own.size;
    return NULL;
}

bool tapvm_module_equal(const tapvm_module *first, const tapvm_module *second)
{
    return wasm_bytes_compare(first->wasm->bytes, second->wasm->bytes) == 0;
}

tapvm_error *tapvm_engine_update(tapvm_engine *engine, const tapvm_engine_config *config)
{
    return tapvm_instrumenter_update(engine->instrumenter, config);
}
