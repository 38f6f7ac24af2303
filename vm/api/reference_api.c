/* Lets a host keep, read and write a guest's objects. */
#include "vm/api/reference_api.h"

#include "probes/base/error.h"
#include "probes/base/text.h"
#include "vm/heap/heap.h"
#include "vm/heap/references.h"
#include "vm/runtime/trap.h"

struct tapvm_handle {
    struct heap_root root; /* first, so that the store's list leads here */
    tapvm_value value;
};

static const char *reference_problem(const tapvm_store *store, const tapvm_value *reference)
{
    if (reference->type < TAPVM_FUNCREF || reference->type > TAPVM_EXNREF)
        return "no reference";
    return value_problem(store, reference, (struct value_type){.shape = reference->type});
}

static tapvm_error *refuse_value(const char *problem)
{
    return tapvm_error_new(TAPVM_ERROR_USAGE, "the value is %s", problem);
}

tapvm_error *tapvm_handle_new(tapvm_store *store, const tapvm_value *reference,
                              tapvm_handle **handle)
{
    const char *problem = reference_problem(store, reference);
    if (problem)
        return refuse_value(problem);
    tapvm_handle *made = malloc(sizeof(*made));
    if (!made)
        return error_out_of_memory();
    *made = (tapvm_handle){.root = {.words = &made->value.ref, .bytes = sizeof(void *)},
                           .value = *reference};
    LIST_INSERT_HEAD(&store->heap.roots, &made->root, link);
    *handle = made;
    return NULL;
}

tapvm_value tapvm_handle_value(const tapvm_handle *handle)
{
    return handle->value;
}

void tapvm_handle_free(tapvm_handle *handle)
{
    if (handle)
        LIST_REMOVE(&handle->root, link);
    free(handle);
}

void handles_free(tapvm_store *store)
{
    for (struct heap_root *root = LIST_FIRST(&store->heap.roots), *next; root; root = next) {
        next = LIST_NEXT(root, link);
        free(root);
    }
}

tapvm_reference_kind tapvm_reference_kind_of(const tapvm_store *store, const tapvm_value *reference)
{
    static const tapvm_reference_kind kinds[] = {
        [WASM_STRUCT_FORM] = TAPVM_REFERENCE_STRUCT, [WASM_ARRAY_FORM] = TAPVM_REFERENCE_ARRAY,
        [HOST_BOX_FORM] = TAPVM_REFERENCE_HOST,      [I31_BOX_FORM] = TAPVM_REFERENCE_I31,
        [EXCEPTION_FORM] = TAPVM_REFERENCE_HOST,
    };
    if (reference_problem(store, reference))
        return TAPVM_REFERENCE_INVALID;
    if (!reference->ref)
        return TAPVM_REFERENCE_NULL;
    if (reference->type == TAPVM_FUNCREF)
        return TAPVM_REFERENCE_FUNCTION;
    if (reference->type == TAPVM_EXNREF)
        return TAPVM_REFERENCE_EXCEPTION;
    const struct object *object = heap_object_at(store, (uintptr_t)reference->ref);
    if (object)
        return kinds[object->type->form];
    return reference->type == TAPVM_ANYREF ? TAPVM_REFERENCE_I31 : TAPVM_REFERENCE_HOST;
}

tapvm_error *tapvm_reference_convert(tapvm_store *store, tapvm_value *reference)
{
    bool is_any = reference->type == TAPVM_ANYREF;
    const char *problem = is_any || reference->type == TAPVM_EXTERNREF
                              ? reference_problem(store, reference)
                              : "neither an anyref nor an externref";
    if (problem)
        return refuse_value(problem);
    tapvm_type to = is_any ? TAPVM_EXTERNREF : TAPVM_ANYREF;
    union slot slot = {.ref = reference->ref};
    if (!convert_reference(store, to, &slot))
        return trap_error(TRAP_HEAP_EXHAUSTED);
    *reference = slot_to_value(&slot, to);
    return NULL;
}

tapvm_value tapvm_reference_from_i31(int32_t number)
{
    return slot_to_value(&(union slot){.bits = i31_from((uint32_t)number)}, TAPVM_ANYREF);
}

uint32_t tapvm_reference_length(const tapvm_store *store, const tapvm_value *reference)
{
    switch (tapvm_reference_kind_of(store, reference)) {
    case TAPVM_REFERENCE_I31:
        return 1;
    case TAPVM_REFERENCE_STRUCT:
        return ((const struct object *)reference->ref)->type->signature.parameter_count;
    case TAPVM_REFERENCE_ARRAY:
        return ((const struct array *)reference->ref)->length;
    default:
        return 0;
    }
}

static tapvm_error *check_index(const tapvm_store *store, const tapvm_value *reference,
                                uint32_t index)
{
    const char *problem = reference_problem(store, reference);
    if (problem)
        return refuse_value(problem);
    uint32_t length = tapvm_reference_length(store, reference);
    if (index < length)
        return NULL;
    return tapvm_error_new(TAPVM_ERROR_USAGE,
                           "there is no field or element %u: the reference has %u", index, length);
}

struct part {
    char *address;
    const struct wasm_field *field;
    struct value_type type;
};

static struct part part_of(struct object *object, uint32_t index)
{
    const struct defined_type *type = object->type;
    if (type->form == WASM_STRUCT_FORM)
        return (struct part){object->fields + type->fields[index].offset, &type->fields[index],
                             type->parts[index]};
    return (struct part){array_element((struct array *)object, index), type->fields, *type->parts};
}

tapvm_error *tapvm_reference_get(const tapvm_store *store, const tapvm_value *reference,
                                 uint32_t index, tapvm_value *value)
{
    tapvm_error *error = check_index(store, reference, index);
    if (error)
        return error;
    if (tapvm_reference_kind_of(store, reference) == TAPVM_REFERENCE_I31) {
        uint64_t bits = reference->type == TAPVM_ANYREF
                            ? (uintptr_t)reference->ref
                            : ((const struct box *)reference->ref)->bits;
        *value = (tapvm_value){.type = TAPVM_I32, .i32 = (int32_t)bits >> 1};
        return NULL;
    }
    struct part part = part_of(reference->ref, index);
    union slot slot = {.v128 = {0}};
    memcpy(&slot, part.address, part.field->bytes);
    *value = slot_to_value(&slot, wasm_erase(part.type.shape));
    return NULL;
}

tapvm_error *tapvm_reference_set(tapvm_store *store, const tapvm_value *reference, uint32_t index,
                                 const tapvm_value *value)
{
    tapvm_error *error = check_index(store, reference, index);
    if (error)
        return error;
    if (tapvm_reference_kind_of(store, reference) == TAPVM_REFERENCE_I31)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "an i31 is immutable");
    struct part part = part_of(reference->ref, index);
    if (!part.field->is_mutable)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "field or element %u is immutable", index);
    if (value->type != wasm_erase(part.type.shape))
        return tapvm_error_new(TAPVM_ERROR_USAGE, "the value must be %s",
                               type_name(wasm_erase(part.type.shape)));
    const char *problem = value_problem(store, value, part.type);
    if (problem)
        return refuse_value(problem);
    memcpy(part.address, value->v128, part.field->bytes);
    return NULL;
}

tapvm_error *tapvm_store_collect(tapvm_store *store, uint64_t *live_bytes)
{
    if (!heap_collect(store))
        return error_out_of_memory();
    if (live_bytes)
        *live_bytes = store->heap.figures.live_bytes;
    return NULL;
}
