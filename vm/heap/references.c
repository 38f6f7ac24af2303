/* Boxes and checks references. */
#include "vm/heap/references.h"

#include "vm/heap/heap.h"

bool convert_reference(tapvm_store *store, tapvm_type to, union slot *reference)
{
    if (!reference->bits)
        return true;
    const struct object *object = NULL;
    if (to == TAPVM_ANYREF)
        object = heap_object_at(store, reference->bits);
    else if (!(reference->bits & I31_TAG))
        object = reference->ref;
    if (object && object->type->form <= WASM_ARRAY_FORM)
        return true;
    if (object && object->type->form == (to == TAPVM_ANYREF ? I31_BOX_FORM : HOST_BOX_FORM)) {
        reference->bits = ((const struct box *)object)->bits;
        return true;
    }
    reference->ref =
        heap_new_box(store, to == TAPVM_ANYREF ? HOST_BOX_FORM : I31_BOX_FORM, reference->bits);
    return reference->ref;
}

static bool is_live(const tapvm_store *store, union slot reference, tapvm_type type)
{
    if (type == TAPVM_ANYREF && (reference.bits & I31_TAG))
        return reference.bits <= UINT32_MAX;
    const struct object *object = heap_object_at(store, reference.bits);
    return object && (type == TAPVM_EXNREF ? object->type->form == EXCEPTION_FORM
                                           : object->type->form <= HOST_BOX_FORM);
}

const char *value_problem(const tapvm_store *store, const tapvm_value *value,
                          struct value_type type)
{
    if (!type_is_reference(type.shape))
        return NULL;
    if (!value->ref)
        return type.shape & WASM_NON_NULL ? "null, which its type does not allow" : NULL;
    union slot reference = {.ref = value->ref};
    tapvm_type erased = wasm_erase(type.shape);
    /* Its frames could not share a stack with this store's. */
    if (erased == TAPVM_FUNCREF && ((const tapvm_callable *)value->ref)->instance->store != store)
        return "another store's funcref";
    if (erased > TAPVM_EXTERNREF && !is_live(store, reference, erased))
        return "no live reference of this store; a handle keeps one alive";
    return reference_matches(reference, type) ? NULL : "a reference of another type";
}
