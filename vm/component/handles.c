/*
 * The tables of handles.
 * https://github.com/WebAssembly/component-model/blob/main/design/mvp/CanonicalABI.md#table-state
 */
#include "vm/component/handles.h"

#include "probes/base/error.h"

static bool owns_host_object(const struct component_instance *instance, const struct handle *handle)
{
    return !handle->borrows && instance->component->resources[handle->resource];
}

static const char *resource_name(const struct component_instance *instance, uint32_t resource)
{
    const struct host_resource *row = instance->component->resources[resource];
    return row ? row->name : "a component's resource";
}

tapvm_error *handle_add(const struct call_side *side, uint32_t resource, uint64_t representation,
                        uint32_t *borrows, uint32_t *number)
{
    struct component_instance *instance = side->instance;
    struct inner_instance *inner = &instance->inner[side->inner];
    struct handle handle = {
        .representation = representation, .borrows = borrows, .resource = resource};
    bool is_hosts = owns_host_object(instance, &handle);
    if (is_hosts && instance->host_objects == MAX_HOST_OBJECTS)
        return guest_trap("no room for another %s: the guest holds %u of the host's resources",
                          resource_name(instance, resource), MAX_HOST_OBJECTS);
    if (inner->first_free) {
        *number = inner->first_free;
        inner->first_free = inner->handles.items[*number - 1].next_free;
        inner->handles.items[*number - 1] = handle;
    } else if (instance->handle_slots == MAX_HANDLES) {
        return guest_trap("no room for another handle: the limit is %u", MAX_HANDLES);
    } else if (ARRAY_PUSH(&inner->handles, handle)) {
        *number = (uint32_t)inner->handles.count;
        instance->handle_slots++;
    } else {
        return error_out_of_memory();
    }
    instance->host_objects += is_hosts;
    if (borrows)
        ++*borrows;
    return NULL;
}

tapvm_error *handle_find(const struct call_side *side, uint32_t resource, uint32_t number,
                         struct handle **handle)
{
    const struct inner_instance *inner = &side->instance->inner[side->inner];
    if (!number || number > inner->handles.count ||
        inner->handles.items[number - 1].resource == NO_RESOURCE)
        return guest_trap("unknown handle %u", number);
    *handle = &inner->handles.items[number - 1];
    if ((*handle)->resource != resource)
        return guest_trap("handle %u has the wrong type: it is for %s, where %s is needed", number,
                          resource_name(side->instance, (*handle)->resource),
                          side->instance->component->resources[resource]
                              ? resource_name(side->instance, resource)
                              : "another");
    return NULL;
}

tapvm_error *handle_remove(const struct call_side *side, uint32_t resource, uint32_t number,
                           bool must_own, struct handle *removed)
{
    struct handle *handle = NULL;
    tapvm_error *error = handle_find(side, resource, number, &handle);
    if (error || !handle)
        return error;
    if (handle->loans)
        return guest_trap("handle %u cannot be moved or dropped while it is lent", number);
    if (must_own && handle->borrows)
        return guest_trap("handle %u is only borrowed, so it cannot be given away", number);
    struct inner_instance *inner = &side->instance->inner[side->inner];
    side->instance->host_objects -= owns_host_object(side->instance, handle);
    if (handle->borrows)
        --*handle->borrows;
    *removed = *handle;
    *handle = (struct handle){.resource = NO_RESOURCE, .next_free = inner->first_free};
    inner->first_free = number;
    return NULL;
}

void drop_host_object(const struct component_instance *instance, uint32_t resource,
                      uint64_t representation)
{
    const struct host_resource *row = instance->component->resources[resource];
    if (row && row->drop)
        row->drop(instance->context, WIT_NUMBER(representation).object);
}

void handle_tables_free(struct component_instance *instance)
{
    for (size_t i = 0; i < instance->component->wasm->parents.count; i++) {
        const struct inner_instance *inner = &instance->inner[i];
        for (size_t j = inner->handles.count; j-- > 0;) {
            const struct handle *handle = &inner->handles.items[j];
            if (handle->resource != NO_RESOURCE && !handle->borrows)
                drop_host_object(instance, handle->resource, handle->representation);
        }
        free(inner->handles.items);
    }
}
