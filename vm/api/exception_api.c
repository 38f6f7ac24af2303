/* Lets a host throw exceptions, and read those that guests throw. */
#include "probes/base/text.h"
#include "vm/heap/references.h"
#include "vm/runtime/exception.h"
#include "vm/runtime/exception_error.h"
#include "vm/runtime/trap.h"

tapvm_error *tapvm_error_new_exception(tapvm_store *store, const tapvm_exception_tag *tag,
                                       const tapvm_value *values, size_t value_count)
{
    if (!tag || tag->store != store)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "the tag is NULL or another store's");
    const tapvm_signature *signature = tag->signature;
    if (value_count != signature->parameter_count)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "the tag takes %u values, not %zu",
                               signature->parameter_count, value_count);
    for (size_t i = 0; i < value_count; i++)
        if (values[i].type != signature->parameters[i] ||
            value_problem(store, &values[i], defined_type_of(signature)->parts[i]))
            return tapvm_error_new(TAPVM_ERROR_USAGE, "value %zu must be this store's %s", i,
                                   type_name(signature->parameters[i]));
    struct heap_root root = {.words = values, .bytes = value_count * sizeof(*values)};
    LIST_INSERT_HEAD(&store->heap.roots, &root, link);
    struct exception *exception = exception_new(store, tag);
    LIST_REMOVE(&root, link);
    if (!exception)
        return trap_error(TRAP_HEAP_EXHAUSTED);
    for (size_t i = 0; i < value_count; i++)
        slot_from_value(&exception->values[i], &values[i], values[i].type);
    return exception_to_error(store, exception);
}

const tapvm_exception_tag *tapvm_error_exception(const tapvm_error *error, tapvm_store *store,
                                                 tapvm_value *values, size_t most)
{
    const struct exception *exception = exception_from_error(store, error);
    if (!exception)
        return NULL;
    for (size_t i = 0; i < most && i < exception->signature->parameter_count; i++)
        values[i] = slot_to_value(&exception->values[i], exception->signature->parameters[i]);
    return exception->tag;
}
