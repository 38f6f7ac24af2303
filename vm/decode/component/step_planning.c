/*
 * Instantiates a valid component on paper. Instances, modules and components are values here and
 * are gone afterwards; only what concerns core code is left, as steps.
 */
#include "vm/decode/component/step_planning.h"

#include <stdio.h>

#include "vm/decode/component/core_items.h"
#include "vm/decode/component/type_layout.h"
#include "vm/decode/component/type_matching.h"

struct planned_value {
    uint32_t index; /* a step, a function, a resource or a module */
    /* Of a module or an instance: its own, where an importer may know only a supertype. */
    const struct component_type *type;
    const struct planned_value *members; /* NULL in an instance of a core module */
    /* A component, with the instance in which its outer aliases are looked up. */
    const struct component_body *body;
    const struct planned_instance *enclosing;
};

struct planned_instance {
    uint32_t index, depth;
    const struct planned_instance *enclosing;
    const struct planned_value *arguments; /* NULL where the host gives them */
    struct planned_value *values;          /* of its definitions */
    struct substitution resources;         /* from the first pass's numbers to the real ones */
    struct planned_instance *next;         /* of all, to free them */
};

struct planner {
    struct component_decoder *decoder;
    struct wasm_component *component;
    struct planned_instance *instances;
    uint32_t instance_count;
};

static bool can_go_on(const struct planner *planner)
{
    return spend_work(planner->decoder, 1) && !planner->component->obstacle;
}

static void count_instance(struct planner *planner)
{
    if (++planner->instance_count > COMPONENT_MAX_INSTANCES)
        fail_as(planner->decoder, TAPVM_ERROR_LIMIT, "the component makes more than %u instances",
                COMPONENT_MAX_INSTANCES);
}

/* Adds to one of the component's lists, and gives the value that stands for the new item. */
#define APPEND(planner, list, ...)                                                                 \
    ((void)DECODER_PUSH((planner)->decoder, &(planner)->component->list, __VA_ARGS__),             \
     (struct planned_value){.index = (uint32_t)(planner)->component->list.count - 1})

static const struct planned_value *member_of(const struct planned_value *instance, const void *name)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): validation has found an instance */
    return &instance->members[find_member(instance->type, name) - instance->type->members];
}

static struct planned_value export_of(struct planner *planner, const struct planned_instance *taker,
                                      const struct planned_value *instance, struct wasm_bytes name)
{
    if (instance->members)
        return *member_of(instance, name.data);
    return APPEND(
        planner, steps,
        (struct component_step){
            .kind = STEP_EXPORT, .instance = taker->index, .index = instance->index, .name = name});
}

/* A type has a value only if it is a resource, which the instance knows by its number. */
static struct planned_value value_of(struct planner *planner,
                                     const struct planned_instance *instance,
                                     enum component_sort sort, struct space_entry entry)
{
    if (sort != SORT_TYPE)
        return instance->values[entry.definition];
    if (entry.type->kind != COMPONENT_RESOURCE)
        return (struct planned_value){0};
    return (struct planned_value){
        .index = replace_resource(planner->decoder, &instance->resources, entry.type->resource)};
}

/* Learns the real resources behind those that a type names. */
static void bind_resources(struct planner *planner, struct planned_instance *instance,
                           enum component_sort sort, const struct component_type *type,
                           const struct planned_value *value)
{
    if (type->kind == COMPONENT_RESOURCE)
        bind_resource(planner->decoder, &instance->resources, type->resource, value->index);
    if (sort != SORT_INSTANCE || !type->has_resources)
        return;
    for (uint32_t i = 0; i < type->member_count && can_go_on(planner); i++) {
        const struct component_member *member = &type->members[i];
        bind_resources(planner, instance, member->sort, member->type,
                       member_of(value, member->name));
    }
}

static const char *join_text(struct planner *planner, const char *first, const char *second,
                             const char *third)
{
    char *text = decoder_allocate(planner->decoder, NULL,
                                  strlen(first) + strlen(second) + strlen(third) + 1, 1);
    if (text)
        stpcpy(stpcpy(stpcpy(text, first), second), third);
    return text;
}

static struct planned_value import_resource(struct planner *planner,
                                            struct planned_instance *instance,
                                            const char *interface, struct component_member import)
{
    if (is_bound(&instance->resources, import.type->resource)) {
        struct planned_value known =
            value_of(planner, instance, SORT_TYPE, (struct space_entry){.type = import.type});
        (void)APPEND(planner, optional_imports,
                     (struct optional_import){
                         .interface = interface, .name = import.name, .resource = known.index});
        return known;
    }
    struct planned_value made = APPEND(planner, resources,
                                       (struct component_resource){.instance = NO_INSTANCE,
                                                                   .interface = interface,
                                                                   .name = import.name,
                                                                   .destructor = NO_STEP});
    bind_resources(planner, instance, SORT_TYPE, import.type, &made);
    return made;
}

static struct planned_value import_from_host(struct planner *planner,
                                             struct planned_instance *instance,
                                             const char *interface, struct component_member import)
{
    struct component_decoder *decoder = planner->decoder;
    const struct component_type *type = import.type;
    if (import.sort == SORT_FUNCTION) {
        type = substitute(decoder, &instance->resources, type);
        return APPEND(planner, functions,
                      (struct component_function){.type = type,
                                                  .instance = NO_INSTANCE,
                                                  .interface = interface,
                                                  .name = import.name,
                                                  .core = NO_STEP});
    }
    if (import.sort == SORT_INSTANCE) {
        struct planned_value *members =
            decoder_allocate(decoder, NULL, type->member_count, sizeof(*members));
        (void)APPEND(planner, optional_imports,
                     (struct optional_import){
                         .interface = interface, .name = import.name, .is_instance = true});
        const char *path = join_text(planner, interface, *interface ? "#" : "", import.name);
        for (uint32_t i = 0; i < type->member_count && can_go_on(planner); i++)
            members[i] = import_from_host(planner, instance, path, type->members[i]);
        return (struct planned_value){.type = type, .members = members};
    }
    if (import.sort != SORT_TYPE) {
        planner->component->obstacle =
            join_text(planner,
                      import.sort == SORT_MODULE ? "it imports the core module "
                                                 : "it imports the component ",
                      quote_member(&import).text,
                      ", and a host can give only functions and resources; compose the two first");
        return (struct planned_value){0};
    }
    return type->kind == COMPONENT_RESOURCE ? import_resource(planner, instance, interface, import)
                                            : (struct planned_value){0};
}

static struct planned_value plan_import(struct planner *planner, struct planned_instance *instance,
                                        const struct definition *import)
{
    if (instance->arguments)
        return *member_of(instance->arguments, import->name.data);
    return import_from_host(planner, instance, "",
                            (struct component_member){.name = (const char *)import->name.data,
                                                      .name_size = import->name.size,
                                                      .sort = import->sort,
                                                      .type = import->type});
}

static struct planned_value plan_bundle(struct planner *planner,
                                        const struct planned_instance *instance,
                                        const struct definition *bundle)
{
    const struct component_type *type = bundle->type;
    struct planned_value *members =
        decoder_allocate(planner->decoder, NULL, type->member_count, sizeof(*members));
    for (uint32_t i = 0; i < type->member_count && can_go_on(planner); i++)
        members[i] = value_of(planner, instance, type->members[i].sort, bundle->entries[i]);
    return (struct planned_value){.type = type, .members = members};
}

static struct planned_value plan_module(struct planner *planner,
                                        const struct planned_instance *instance,
                                        const struct planned_value *module,
                                        const struct planned_value *arguments)
{
    const struct component_type *imports = module->type->element;
    uint32_t *steps =
        decoder_allocate(planner->decoder, NULL, imports->member_count, sizeof(*steps));
    count_instance(planner);
    for (uint32_t i = 0; i < imports->member_count && can_go_on(planner); i++) {
        const struct core_item *names = imports->members[i].type->core;
        steps[i] =
            export_of(planner, instance, member_of(arguments, names->module.data), names->field)
                .index;
    }
    return APPEND(planner, steps,
                  (struct component_step){.kind = STEP_INSTANTIATE,
                                          .instance = instance->index,
                                          .index = module->index,
                                          .imports = steps,
                                          .import_count = imports->member_count});
}

static uint32_t step_of(const struct planned_instance *instance, uint32_t definition)
{
    return definition == NO_STEP ? NO_STEP : instance->values[definition].index;
}

static struct canonical_options options_of(const struct planned_instance *instance,
                                           struct canonical_options options)
{
    return (struct canonical_options){.encoding = options.encoding,
                                      .memory = step_of(instance, options.memory),
                                      .realloc = step_of(instance, options.realloc),
                                      .post_return = step_of(instance, options.post_return)};
}

static struct planned_value plan_lift(struct planner *planner, struct planned_instance *instance,
                                      const struct definition *lift)
{
    struct component_function function = {
        .type = substitute(planner->decoder, &instance->resources, lift->type),
        .instance = instance->index,
        .core = step_of(instance, lift->source.definition),
        .options = options_of(instance, lift->options)};
    return APPEND(planner, functions, function);
}

static struct planned_value plan_core_function(struct planner *planner,
                                               const struct planned_instance *instance,
                                               const struct definition *function)
{
    enum component_sort sort = function->step == STEP_LOWER ? SORT_FUNCTION : SORT_TYPE;
    struct component_step step = {
        .kind = function->step,
        .instance = instance->index,
        .index = value_of(planner, instance, sort, function->source).index,
        .signature = erased_core_signature(planner->decoder, function->type),
        .options = options_of(instance, function->options)};
    return APPEND(planner, steps, step);
}

static struct planned_value plan_instance(struct planner *planner,
                                          const struct planned_instance *parent,
                                          const struct planned_value *component,
                                          const struct planned_value *arguments);

static struct planned_value plan_definition(struct planner *planner,
                                            struct planned_instance *instance,
                                            const struct definition *definition)
{
    const struct planned_value *values = instance->values;
    uint32_t source = definition->source.definition;
    const struct planned_instance *outer = instance;
    switch (definition->kind) {
    case DEFINE_IMPORT:
        return plan_import(planner, instance, definition);
    case DEFINE_EXPORT:
        return value_of(planner, instance, definition->sort, definition->source);
    case DEFINE_MODULE:
        return (struct planned_value){.index = definition->index, .type = definition->type};
    case DEFINE_COMPONENT:
        return (struct planned_value){.body = definition->body, .enclosing = instance};
    case DEFINE_BUNDLE:
        return plan_bundle(planner, instance, definition);
    case DEFINE_INSTANTIATION:
        return (definition->sort == SORT_INSTANCE ? plan_instance : plan_module)(
            planner, instance, &values[source], &values[definition->index]);
    case DEFINE_EXPORT_ALIAS:
        return export_of(planner, instance, &values[source], definition->name);
    case DEFINE_OUTER_ALIAS:
        /* NOLINTBEGIN(clang-analyzer-core.NullDereference): validation has counted the levels */
        for (uint32_t i = 0; i < definition->index; i++)
            outer = outer->enclosing;
        return outer->values[source];
        /* NOLINTEND(clang-analyzer-core.NullDereference) */
    case DEFINE_RESOURCE:
        return APPEND(
            planner, resources,
            (struct component_resource){.instance = instance->index,
                                        .destructor = step_of(instance, definition->index)});
    case DEFINE_LIFT:
        return plan_lift(planner, instance, definition);
    default:
        return plan_core_function(planner, instance, definition);
    }
}

static struct planned_value plan_instance(struct planner *planner,
                                          const struct planned_instance *parent,
                                          const struct planned_value *component,
                                          const struct planned_value *arguments)
{
    struct component_decoder *decoder = planner->decoder;
    const struct component_body *body = component->body;
    count_instance(planner);
    if (parent && parent->depth == COMPONENT_MAX_DEPTH)
        fail_as(decoder, TAPVM_ERROR_LIMIT, "instances nest more than %u deep",
                COMPONENT_MAX_DEPTH);
    uint32_t index = APPEND(planner, parents, parent ? parent->index : NO_INSTANCE).index;
    struct planned_value *values = decoder_allocate(decoder, NULL, body->count, sizeof(*values));
    struct planned_instance *instance = decoder_allocate(decoder, NULL, 1, sizeof(*instance));
    if (!instance)
        return (struct planned_value){0};
    const struct planned_instance *enclosing = component->enclosing;
    *instance = (struct planned_instance){
        .index = index,
        .depth = parent ? parent->depth + 1 : 1,
        .enclosing = enclosing,
        .arguments = arguments,
        .values = values,
        .resources = {.outer = enclosing ? &enclosing->resources : NULL, .is_total = true},
        .next = planner->instances};
    planner->instances = instance;
    for (uint32_t i = 0; i < body->count && can_go_on(planner); i++) {
        const struct definition *definition = &body->definitions[i];
        values[i] = plan_definition(planner, instance, definition);
        if (definition->kind != DEFINE_EXPORT_ALIAS)
            bind_resources(planner, instance, definition->sort, definition->type, &values[i]);
    }
    return values[body->count - 1];
}

/* By the type, which may hide some of what the instance has. */
static const struct component_export *list_exports(struct planner *planner,
                                                   const struct component_type *type,
                                                   const struct planned_value *instance)
{
    struct component_export *exports =
        decoder_allocate(planner->decoder, NULL, type->member_count, sizeof(*exports));
    for (uint32_t i = 0; i < type->member_count && can_go_on(planner); i++) {
        const struct component_member *member = &type->members[i];
        const struct planned_value *value = member_of(instance, member->name);
        exports[i] = (struct component_export){
            .name = member->name, .sort = member->sort, .index = value->index};
        if (member->sort == SORT_INSTANCE) {
            exports[i].exports = list_exports(planner, member->type, value);
            exports[i].export_count = member->type->member_count;
        }
    }
    return exports;
}

void plan_steps(struct component_decoder *decoder, const struct component_body *outermost)
{
    struct wasm_component *component = decoder->component;
    struct planner planner = {.decoder = decoder, .component = component};
    struct planned_value instance =
        plan_instance(&planner, NULL, &(struct planned_value){.body = outermost}, NULL);
    if (can_go_on(&planner)) {
        component->exports = list_exports(&planner, component->type, &instance);
        component->export_count = component->type->member_count;
    }
    for (struct planned_instance *each = planner.instances; each; each = each->next)
        substitution_free(&each->resources);
}
