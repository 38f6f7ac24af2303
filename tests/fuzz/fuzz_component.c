/* The component decoder. An input is a component, whose steps must be safe to follow unchecked. */
#include "tests/fuzz/fuzzer.h"
#include "vm/decode/component/component_reading.h"
#include "vm/decode/component/wit_text.h"

#define MOST_WALKED_PARTS 10000

/* A step before `end` must make an item of that kind. */
static void require_item(const struct wasm_component *component, uint32_t index, size_t end,
                         enum wasm_extern_kind kind)
{
    REQUIRE(index < end);
    const struct component_step *step = &component->steps.items[index];
    if (step->kind != STEP_EXPORT) {
        REQUIRE(step->kind != STEP_INSTANTIATE && kind == WASM_FUNCTION);
        return;
    }
    REQUIRE(step->index < index);
    const struct component_step *instance = &component->steps.items[step->index];
    REQUIRE(instance->kind == STEP_INSTANTIATE);
    const struct wasm_export *export = wasm_find_export(
        component->modules.items[instance->index].wasm, step->name.data, step->name.size);
    REQUIRE(export && export->kind == kind);
}

static void require_options(const struct wasm_component *component,
                            struct canonical_options options, size_t end)
{
    if (options.memory != NO_STEP)
        require_item(component, options.memory, end, WASM_MEMORY);
    if (options.realloc != NO_STEP)
        require_item(component, options.realloc, end, WASM_FUNCTION);
    if (options.post_return != NO_STEP)
        require_item(component, options.post_return, end, WASM_FUNCTION);
}

static void require_type(const struct wasm_component *component, const struct component_type *type)
{
    if (!type || type->part_count > MOST_WALKED_PARTS)
        return;
    if (type->kind == COMPONENT_RESOURCE)
        REQUIRE(type->resource < component->resources.count);
    for (uint32_t i = 0; i < type->member_count; i++) {
        const struct component_member *member = &type->members[i];
        if (member->type && type->kind != COMPONENT_FUNCTION)
            REQUIRE(member->offset % member->type->alignment == 0 &&
                    member->offset + member->type->size <= type->size);
        require_type(component, member->type);
    }
    require_type(component, type->element);
}

static void require_step(const struct wasm_component *component, size_t index)
{
    const struct component_step *step = &component->steps.items[index];
    REQUIRE(step->instance < component->parents.count);
    if (step->kind == STEP_INSTANTIATE) {
        REQUIRE(step->index < component->modules.count);
        const struct wasm_module *module = component->modules.items[step->index].wasm;
        REQUIRE(step->import_count == module->import_count);
        for (uint32_t i = 0; i < step->import_count; i++)
            require_item(component, step->imports[i], index, module->imports[i].kind);
    } else if (step->kind == STEP_LOWER) {
        REQUIRE(step->index < component->functions.count);
        require_options(component, step->options, index);
    } else {
        REQUIRE(step->index < (step->kind == STEP_EXPORT ? index : component->resources.count));
    }
}

static void require_steps(const struct wasm_component *component)
{
    size_t end = component->steps.count;
    for (size_t i = 0; i < end; i++)
        require_step(component, i);
    for (size_t i = 0; i < component->functions.count; i++) {
        const struct component_function *function = &component->functions.items[i];
        REQUIRE(function->type->kind == COMPONENT_FUNCTION);
        require_type(component, function->type);
        if (function->instance == NO_INSTANCE)
            continue;
        require_item(component, function->core, end, WASM_FUNCTION);
        require_options(component, function->options, end);
    }
    for (size_t i = 0; i < component->resources.count; i++)
        if (component->resources.items[i].destructor != NO_STEP)
            require_item(component, component->resources.items[i].destructor, end, WASM_FUNCTION);
}

static void require_printable_world(const struct component_type *world)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    REQUIRE(out);
    if (world->part_count <= MOST_WALKED_PARTS)
        wit_print_world(out, world);
    REQUIRE(fclose(out) == 0);
    for (char *rest = text; rest;)
        require_printable(strsep(&rest, "\n"));
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct wasm_component *component;
    if (!succeeded(wasm_component_parse("fuzz", bytes, size, &component)))
        return 0;
    require_printable(component->name);
    require_printable(component->obstacle);
    require_printable_world(component->type);
    if (!component->obstacle)
        require_steps(component);
    wasm_component_free(component);
    return 0;
}
