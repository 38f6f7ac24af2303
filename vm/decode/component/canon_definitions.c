/*
 * Checks the options and core signatures of lifted and lowered functions.
 * https://github.com/WebAssembly/component-model/blob/main/design/mvp/CanonicalABI.md#canonical-definitions
 */
#include "vm/decode/component/canon_definitions.h"

#include "vm/decode/component/core_items.h"
#include "vm/decode/component/type_definitions.h"
#include "vm/decode/item_list.h"

enum canon_code {
    CANON_LIFT,
    CANON_LOWER,
    CANON_RESOURCE_NEW,
    CANON_RESOURCE_DROP,
    CANON_RESOURCE_REP,
};

/* The first three are enum string_encoding. */
enum option_code {
    OPTION_ENCODING = STRING_LATIN1_UTF16,
    OPTION_MEMORY,
    OPTION_REALLOC,
    OPTION_POST_RETURN,
    OPTION_ASYNC,
    OPTION_CALLBACK,
};

static const wasm_type four_i32[] = {TAPVM_I32, TAPVM_I32, TAPVM_I32, TAPVM_I32};

static struct wasm_signature i32_signature(uint32_t parameter_count, uint32_t result_count)
{
    return (struct wasm_signature){.parameters = four_i32,
                                   .results = four_i32,
                                   .parameter_count = parameter_count,
                                   .result_count = result_count};
}

static uint32_t read_memory(struct component_decoder *decoder)
{
    struct space_entry memory = read_entry(decoder, SORT_CORE_MEMORY);
    if (has_failed(decoder))
        return NO_STEP;
    if (memory.type->core->limits.is_64_bit)
        fail_as_proposed(decoder, "values in 64-bit memories");
    else if (memory.type->core->limits.is_shared)
        fail_invalid(decoder, "the option `memory` cannot name a shared memory");
    return memory.definition;
}

/* `post_return` gets the type of that function, if there is one. */
static struct canonical_options read_options(struct component_decoder *decoder,
                                             const struct component_type **post_return)
{
    static const char *const names[] = {[OPTION_ENCODING] = "string-encoding",
                                        [OPTION_MEMORY] = "memory",
                                        [OPTION_REALLOC] = "realloc",
                                        [OPTION_POST_RETURN] = "post-return"};
    struct canonical_options options = {
        .memory = NO_STEP, .realloc = NO_STEP, .post_return = NO_STEP};
    bool is_seen[COUNT_OF(names)] = {0};
    uint32_t count = read_count(&decoder->reader, WASM_MAX_ITEMS, "options");
    for (uint32_t i = 0; i < count && !has_failed(decoder); i++) {
        uint8_t code = read_byte(&decoder->reader), option = MAX(code, OPTION_ENCODING);
        if (option > OPTION_CALLBACK) {
            fail_at_code(decoder, "canonical option", code);
        } else if (option >= OPTION_ASYNC) {
            fail_as_asynchronous(decoder, "async functions");
        } else if (is_seen[option]) {
            fail_invalid(decoder, "the option `%s` is given twice", names[option]);
        } else if (option == OPTION_ENCODING) {
            options.encoding = (enum string_encoding)code;
        } else if (option == OPTION_MEMORY) {
            options.memory = read_memory(decoder);
        } else if (option == OPTION_REALLOC) {
            struct space_entry function = read_entry(decoder, SORT_CORE_FUNCTION);
            struct wasm_signature signature = i32_signature(4, 1);
            expect_core_signature(decoder, "`realloc`", function.type, &signature);
            options.realloc = function.definition;
        } else {
            struct space_entry function = read_entry(decoder, SORT_CORE_FUNCTION);
            options.post_return = function.definition;
            *post_return = function.type;
        }
        if (option < COUNT_OF(is_seen))
            is_seen[option] = true;
    }
    return options;
}

static bool spills_parameters(const struct component_type *function)
{
    return function->flat_count > MAX_FLAT_PARAMETERS;
}

static bool spills_result(const struct component_type *function)
{
    return function->element && function->element->flat_count > MAX_FLAT_RESULTS;
}

static void expect_options(struct component_decoder *decoder, const struct component_type *function,
                           struct canonical_options options, bool is_lifted)
{
    bool passes_memory = function->has_pointers || spills_parameters(function);
    bool needs_realloc =
        is_lifted ? passes_memory : function->element && function->element->has_pointers;
    bool has_realloc = options.realloc != NO_STEP;
    if ((passes_memory || spills_result(function) || has_realloc) && options.memory == NO_STEP)
        fail_invalid(decoder, "this function needs the option `memory`");
    else if (needs_realloc && !has_realloc)
        fail_invalid(decoder, "this function needs the option `realloc`");
}

#define MOST_CORE_TYPES (MAX_FLAT_PARAMETERS + 1)

/* The signature points into `types`. */
static struct wasm_signature flatten(const struct component_type *function, bool is_lifted,
                                     wasm_type types[static MOST_CORE_TYPES])
{
    uint32_t count = spills_parameters(function) ? 1 : function->flat_count;
    for (uint32_t i = 0; i < count; i++)
        types[i] = spills_parameters(function) ? TAPVM_I32 : function->flat[i];
    if (function->element)
        types[count] = spills_result(function) ? TAPVM_I32 : function->element->flat[0];
    /* The caller of a lowered function says where a large result goes. */
    bool takes_address = spills_result(function) && !is_lifted;
    return (struct wasm_signature){.parameters = types,
                                   .results = types + count,
                                   .parameter_count = count + takes_address,
                                   .result_count = function->element && !takes_address};
}

static void read_lift(struct component_decoder *decoder)
{
    read_zero(decoder, "sort of what is lifted");
    struct definition lift = {.kind = DEFINE_LIFT,
                              .sort = SORT_FUNCTION,
                              .source = read_entry(decoder, SORT_CORE_FUNCTION)};
    const struct component_type *post_return = NULL;
    lift.options = read_options(decoder, &post_return);
    lift.type = read_entry(decoder, SORT_TYPE).type;
    if (lift.type->kind != COMPONENT_FUNCTION) {
        fail_invalid(decoder, "type mismatch: this is not the type of any function");
        return;
    }
    expect_options(decoder, lift.type, lift.options, true);
    wasm_type types[MOST_CORE_TYPES];
    struct wasm_signature signature = flatten(lift.type, true, types);
    expect_core_signature(decoder, "the lifted function", lift.source.type, &signature);
    if (post_return) {
        struct wasm_signature after = {.parameters = signature.results,
                                       .parameter_count = signature.result_count};
        expect_core_signature(decoder, "`post-return`", post_return, &after);
    }
    add_definition(decoder, lift);
}

static void add_core_function(struct component_decoder *decoder, struct definition function,
                              struct wasm_signature signature)
{
    function.kind = DEFINE_CORE_FUNCTION;
    function.sort = SORT_CORE_FUNCTION;
    function.type = core_function_type(decoder, &signature);
    add_definition(decoder, function);
}

static void read_lower(struct component_decoder *decoder)
{
    read_zero(decoder, "sort of what is lowered");
    struct definition lower = {.step = STEP_LOWER, .source = read_entry(decoder, SORT_FUNCTION)};
    const struct component_type *post_return = NULL;
    lower.options = read_options(decoder, &post_return);
    if (post_return)
        fail_invalid(decoder, "only a lifted function can have the option `post-return`");
    expect_options(decoder, lower.source.type, lower.options, false);
    wasm_type types[MOST_CORE_TYPES];
    add_core_function(decoder, lower, flatten(lower.source.type, false, types));
}

static void read_resource_function(struct component_decoder *decoder, enum component_step_kind step)
{
    const struct component_type *resource = read_resource_index(decoder);
    if (has_failed(decoder))
        return;
    bool is_own = resource->resource >= decoder->scope->first_resource &&
                  decoder->origins.items[resource->resource] == RESOURCE_DEFINED;
    if (step != STEP_RESOURCE_DROP && !is_own)
        fail_invalid(decoder, "only the component that defines a resource may make or open one");
    struct definition function = {
        .step = step,
        .source.type = resource,
        .options = {.memory = NO_STEP, .realloc = NO_STEP, .post_return = NO_STEP}};
    add_core_function(decoder, function, i32_signature(1, step != STEP_RESOURCE_DROP));
}

void read_canon_definition(struct component_decoder *decoder)
{
    uint8_t code = read_byte(&decoder->reader);
    switch (code) {
    case CANON_LIFT:
        read_lift(decoder);
        break;
    case CANON_LOWER:
        read_lower(decoder);
        break;
    case CANON_RESOURCE_NEW:
        read_resource_function(decoder, STEP_RESOURCE_NEW);
        break;
    case CANON_RESOURCE_DROP:
        read_resource_function(decoder, STEP_RESOURCE_DROP);
        break;
    case CANON_RESOURCE_REP:
        read_resource_function(decoder, STEP_RESOURCE_REP);
        break;
    case 0x05 ... 0x06:
    case 0x09 ... 0x2d:
    case 0x40 ... 0x42:
        fail_as_asynchronous(decoder, "built-in functions for tasks, streams and threads");
        break;
    default:
        fail_at_code(decoder, "canonical definition", code);
    }
}
