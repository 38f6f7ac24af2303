/* Reads the section that names a build. */
#include "vm/symbols/aside/build_id.h"

#include <stdio.h>

#include "vm/module/section.h"

struct build_id build_id_in(struct wasm_bytes section)
{
    struct build_id id = {""};
    /* Tools that are older than the convention leave the length out. */
    uint32_t start = section.size > 0 && section.data[0] == section.size - 1;
    if (section.size - start <= MAX_BUILD_ID_BYTES)
        for (size_t i = start; i < section.size; i++)
            snprintf(id.text + 2 * (i - start), sizeof "ff", "%02x", section.data[i]);
    return id;
}

struct build_id wasm_build_id(const struct wasm_module *module)
{
    return build_id_in(wasm_custom_section(module, BUILD_ID_SECTION));
}
