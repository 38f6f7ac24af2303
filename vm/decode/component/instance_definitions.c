/*
 * Checks the arguments of each instantiation against the imports.
 * https://github.com/WebAssembly/component-model/blob/main/design/mvp/Binary.md#instance-definitions
 */
#include "vm/decode/component/instance_definitions.h"

#include "vm/decode/component/core_items.h"
#include "vm/decode/component/extern_names.h"
#include "vm/decode/component/type_layout.h"
#include "vm/decode/component/type_matching.h"
#include "vm/decode/item_list.h"

/* Each reads one member of a bundle, and gives its entry. */
typedef struct space_entry member_reader(struct component_decoder *decoder,
                                         struct member_list *list);

static struct space_entry read_core_argument(struct component_decoder *decoder,
                                             struct member_list *list)
{
    struct wasm_bytes name = read_interned_name(decoder);
    if (read_core_sort(decoder) != SORT_CORE_INSTANCE)
        fail_as(decoder, TAPVM_ERROR_MALFORMED, "a module's argument must be a core instance");
    struct space_entry entry = read_entry(decoder, SORT_CORE_INSTANCE);
    add_distinct(decoder, list, "argument", name, SORT_CORE_INSTANCE, entry.type);
    return entry;
}

static struct space_entry read_core_export(struct component_decoder *decoder,
                                           struct member_list *list)
{
    struct wasm_bytes name = read_interned_name(decoder);
    enum component_sort sort = read_core_sort(decoder);
    if (sort > SORT_CORE_TAG)
        fail_invalid(decoder, "a core instance cannot export a %s", sort_name(sort));
    struct space_entry entry = read_entry(decoder, sort);
    add_distinct(decoder, list, "export", name, sort, entry.type);
    return entry;
}

static struct space_entry read_argument(struct component_decoder *decoder, struct member_list *list)
{
    struct wasm_bytes name = read_interned_name(decoder);
    enum component_sort sort = read_sort(decoder);
    if (sort < SORT_MODULE)
        fail_invalid(decoder, "a component's argument cannot be a %s", sort_name(sort));
    struct space_entry entry = read_entry(decoder, sort);
    add_distinct(decoder, list, "argument", name, sort, entry.type);
    return entry;
}

static struct space_entry read_inline_export(struct component_decoder *decoder,
                                             struct member_list *list)
{
    struct extern_name name = read_extern_name(decoder);
    enum component_sort sort = read_sort(decoder);
    struct space_entry entry = read_entry(decoder, sort);
    add_extern(decoder, list, "export", &name, sort, entry.type);
    return entry;
}

struct space_entry record_bundle(struct component_decoder *decoder, const struct member_list *list)
{
    struct definition bundle = {.kind = DEFINE_BUNDLE};
    bundle.type = make_type_of(decoder, (struct component_type){.kind = COMPONENT_INSTANCE}, list);
    bundle.entries = decoder_allocate(decoder, list->entries.items, list->entries.count,
                                      sizeof(*bundle.entries));
    return (struct space_entry){bundle.type, record_definition(decoder, bundle)};
}

static struct space_entry read_bundle(struct component_decoder *decoder, member_reader *read_member)
{
    struct member_list list = {0};
    uint32_t count = read_count(&decoder->reader, WASM_MAX_ITEMS, "items");
    for (uint32_t i = 0; i < count && !has_failed(decoder); i++) {
        struct space_entry entry = read_member(decoder, &list);
        (void)DECODER_PUSH(decoder, &list.entries, entry);
    }
    struct space_entry bundle = record_bundle(decoder, &list);
    member_list_free(&list);
    return bundle;
}

static const struct component_type *exports_of(struct component_decoder *decoder,
                                               const struct component_type *type)
{
    return make_type(decoder, (struct component_type){.kind = COMPONENT_INSTANCE,
                                                      .members = type->members,
                                                      .member_count = type->member_count});
}

static const struct component_type *link_module(struct component_decoder *decoder,
                                                const struct component_type *module,
                                                const struct component_type *arguments)
{
    const struct component_type *imports = module->element;
    for (uint32_t i = 0; i < imports->member_count && spend_work(decoder, 1); i++) {
        const struct component_member *import = &imports->members[i];
        const struct core_item *names = import->type->core;
        const struct component_member *from = find_member(arguments, names->module.data);
        const struct component_member *item =
            from ? find_member(from->type, names->field.data) : NULL;
        if (item)
            expect_match(decoder, "the import", item, import, (struct resource_range){0}, NULL);
        else
            fail_invalid(decoder, "no argument supplies the import %s", quote_member(import).text);
    }
    /* Only its members are ever asked for, and those are the exports. */
    return module;
}

static const struct component_type *link_component(struct component_decoder *decoder,
                                                   const struct component_type *component,
                                                   const struct component_type *arguments)
{
    struct resource_range fresh;
    struct substitution found = {0};
    component = open_type(decoder, component, &fresh);
    struct component_member given = {.sort = SORT_INSTANCE, .type = arguments};
    struct component_member imports = {.sort = SORT_INSTANCE, .type = component->element};
    expect_match(decoder, "the argument", &given, &imports, fresh, &found);
    const struct component_type *instance =
        substitute(decoder, &found, exports_of(decoder, component));
    substitution_free(&found);
    return instance;
}

static void read_any_instance(struct component_decoder *decoder, enum component_sort sort)
{
    bool is_core = sort == SORT_CORE_INSTANCE, is_bundle = read_presence(decoder);
    if (is_bundle) {
        add_entry(decoder, sort,
                  read_bundle(decoder, is_core ? read_core_export : read_inline_export));
        return;
    }
    struct space_entry source = read_entry(decoder, is_core ? SORT_MODULE : SORT_COMPONENT);
    struct space_entry arguments =
        read_bundle(decoder, is_core ? read_core_argument : read_argument);
    if (has_failed(decoder))
        return;
    const struct component_type *type =
        (is_core ? link_module : link_component)(decoder, source.type, arguments.type);
    add_definition(decoder, (struct definition){.kind = DEFINE_INSTANTIATION,
                                                .sort = sort,
                                                .type = type,
                                                .source = source,
                                                .index = arguments.definition});
}

void read_core_instance(struct component_decoder *decoder)
{
    read_any_instance(decoder, SORT_CORE_INSTANCE);
}

void read_instance(struct component_decoder *decoder)
{
    read_any_instance(decoder, SORT_INSTANCE);
}
