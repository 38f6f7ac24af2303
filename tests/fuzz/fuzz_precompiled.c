/* The precompiled section, read but never run. An input is a module that has one. */
#include <stdlib.h>

#include "tests/fuzz/fuzzer.h"
#include "vm/precompiled/code_section.h"

/* What a stack walk does with a site. */
static void follow_sites(const struct wasm_module *wasm, const struct image *image)
{
    for (size_t i = 0; i < image->rows.count; i++) {
        const struct native_site *site = &image->sites.items[image->rows.items[i].site - 1];
        for (; site->parent; site = image_parent_site(image, site))
            REQUIRE(site->offset < wasm->functions[site->function].end_offset);
        REQUIRE(site->function == image->functions.items[0]);
    }
}

static void read_records(const struct stored_section *section, struct function *function)
{
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        struct recipe recipe = {.function = function, .needs = slot ? TAPVM_NEEDS_COUNTS : 0};
        struct image image = {0};
        if (section_has(section, &recipe) && succeeded(section_read(section, &recipe, &image)))
            follow_sites(function->module->wasm, &image);
        image_free(&image);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    tapvm_module *module = NULL;
    if (!succeeded(tapvm_module_parse(shared_engine(TAPVM_TIERING_INTERPRETED), "input", bytes,
                                      size, &module)))
        return 0;
    const struct wasm_module *wasm = module->wasm;
    struct stored_section section = {.place = trailer_in_memory(wasm, PRECOMPILED_SECTION)};
    if (section.place.exists && succeeded(section_open(&section, wasm)))
        for (uint32_t i = wasm->imported[WASM_FUNCTION]; i < wasm->function_count; i++)
            read_records(&section, &module->functions[i]);
    free(section.index);
    tapvm_module_free(module);
    return 0;
}
