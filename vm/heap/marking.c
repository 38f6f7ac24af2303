/*
 * Marks depth first. Fields are precise. A word of a stack, or an externref, may be anything, so it
 * is taken for a reference if it points into an allocated object.
 */
#include "vm/heap/marking.h"
#include "vm/state/host_object.h"

#include <sys/param.h>

#include "vm/code/gate.h"

/* A long array is read in parts, so that its elements are not all on the stack at once. */
#define ELEMENTS_AT_ONCE 512
#define MOST_PUSHED_AT_ONCE MAX(WASM_MAX_FIELDS, ELEMENTS_AT_ONCE)

struct array_part {
    const struct array *array;
    uint32_t first;
};

struct marker {
    const struct heap *heap;
    ARRAY(const struct object *) found; /* marked, with their fields still to be read */
    ARRAY(struct array_part) parts;
    uint64_t root_bytes;
    bool lacks_memory;
};

/* What the inner loop needs, apart from the marker so that it stays in registers. */
struct cursor {
    const struct object **top;
    uint64_t *marks;
    uintptr_t base;
};

static inline void mark(struct cursor *cursor, const struct object *object)
{
    size_t granule = ((uintptr_t)object - cursor->base) / HEAP_GRANULE_BYTES;
    uint64_t *word = &cursor->marks[granule / 64], bit = UINT64_C(1) << (granule % 64);
    if (*word & bit)
        return;
    *word |= bit;
    __builtin_prefetch(object);
    *cursor->top++ = object;
}

static inline void mark_field(const struct marker *marker, struct cursor *cursor, const void *field,
                              bool may_be_anything)
{
    void *reference;
    memcpy((void *)&reference, field, sizeof(reference));
    if (may_be_anything)
        reference = space_object_around(marker->heap, (uintptr_t)reference);
    if (reference && !((uintptr_t)reference & I31_TAG))
        mark(cursor, reference);
}

static inline void mark_elements(struct marker *marker, struct cursor *cursor,
                                 struct array_part part)
{
    const struct array *array = part.array;
    uint32_t end = part.first + MIN(array->length - part.first, ELEMENTS_AT_ONCE);
    if (end < array->length)
        marker->lacks_memory |= !ARRAY_PUSH(&marker->parts, (struct array_part){array, end});
    bool may_be_anything = array->type->extern_count;
    for (size_t i = part.first; i < end; i++)
        mark_field(marker, cursor, array->elements + i * sizeof(void *), may_be_anything);
}

static inline void mark_contents(struct marker *marker, struct cursor *cursor,
                                 const struct object *object)
{
    const struct defined_type *type = object->type;
    if (type->form == WASM_STRUCT_FORM) {
        const uint32_t *offset = type->reference_offsets;
        for (uint32_t left = type->reference_count; left > 0; left--)
            mark_field(marker, cursor, object->fields + *offset++, false);
        for (uint32_t left = type->extern_count; left > 0; left--)
            mark_field(marker, cursor, object->fields + *offset++, true);
    } else if (type->form == WASM_ARRAY_FORM) {
        if (type->reference_count || type->extern_count)
            mark_elements(marker, cursor, (struct array_part){(const struct array *)object, 0});
    } else if (type->form == EXCEPTION_FORM) {
        const struct exception *exception = (const struct exception *)object;
        for (uint32_t i = 0; i < exception->signature->parameter_count; i++)
            if (type_is_reference(exception->signature->parameters[i]))
                mark_field(marker, cursor, &exception->values[i], true);
    } else if (type->form == HOST_BOX_FORM) {
        mark_field(marker, cursor, &((const struct box *)object)->bits, true);
    }
}

/* Marks the object and all that it leads to. */
static void mark_from(struct marker *marker, const struct object *root)
{
    const struct heap_space *space = marker->heap->space;
    struct cursor cursor = {marker->found.items, space->new_marks, (uintptr_t)space->base};
    mark(&cursor, root);
    for (;;) {
        const struct object **bottom = marker->found.items;
        const struct object **limit = bottom + marker->found.capacity - MOST_PUSHED_AT_ONCE;
        while (cursor.top > bottom && cursor.top <= limit)
            mark_contents(marker, &cursor, *--cursor.top);
        size_t count = (size_t)(cursor.top - bottom);
        marker->lacks_memory |= !ARRAY_RESERVE(&marker->found, count + MOST_PUSHED_AT_ONCE);
        if (marker->lacks_memory || (!count && !marker->parts.count))
            return;
        cursor.top = marker->found.items + count;
        if (!count)
            mark_elements(marker, &cursor, marker->parts.items[--marker->parts.count]);
    }
}

/* A stack has words that nothing has written, and the sanitizers' own padding. */
__attribute__((no_sanitize("address", "thread"))) static void
mark_words(struct marker *marker, const void *start, size_t bytes)
{
    typedef uintptr_t any_word __attribute__((may_alias));
    marker->root_bytes += bytes;
    for (size_t i = 0; i < bytes / sizeof(any_word) && !marker->lacks_memory; i++) {
        const struct object *object =
            space_object_around(marker->heap, ((const any_word *)start)[i]);
        if (object)
            mark_from(marker, object);
    }
}

static void mark_guest_stack(struct marker *marker, const tapvm_store *store)
{
    for (const struct frame *frame = store_top(store); frame; frame = frame->caller) {
        const struct gate *gate = frame_gate(frame);
        /* A frame that compiled code has replaced holds stale values while that code runs. */
        if (gate && !gate->uses_frame)
            frame = frame->caller;
        else if (!gate && frame->function)
            mark_words(marker, frame->slots, frame->function->frame_bytes - frame_bytes_for(0));
    }
}

/* Its own frame lies below its caller's, in which the registers are saved. */
__attribute__((noinline)) static void mark_native_stack(struct marker *marker,
                                                        const tapvm_store *store)
{
    const char *lowest = __builtin_frame_address(0);
    mark_words(marker, lowest, store->native_base - (uintptr_t)lowest);
}

static void mark_instance(struct marker *marker, const tapvm_instance *instance)
{
    const struct wasm_module *wasm = instance->module->wasm;
    for (uint32_t i = 0; i < wasm->global_count; i++)
        if (wasm->globals[i].type > TAPVM_FUNCREF)
            mark_words(marker, instance_global(instance, i), sizeof(void *));
    for (uint32_t i = 0; i < wasm->table_count; i++)
        if (wasm->tables[i].type > TAPVM_FUNCREF)
            mark_words(marker, instance->tables[i]->items,
                       instance->tables[i]->size * sizeof(void *));
    for (uint32_t i = 0; i < wasm->element_count; i++)
        if (instance->element_values[i])
            mark_words(marker, instance->element_values[i],
                       wasm->elements[i].item_count * sizeof(void *));
}

static void mark_host_object(struct marker *marker, const struct host_object *object)
{
    if (object->kind == TAPVM_EXTERN_GLOBAL &&
        wasm_erase(object->global.type.shape) > TAPVM_FUNCREF)
        mark_words(marker, &object->value, sizeof(void *));
    if (object->kind == TAPVM_EXTERN_TABLE && object->table.declared.type > TAPVM_FUNCREF)
        mark_words(marker, object->table.items, object->table.size * sizeof(void *));
}

bool mark_reachable(tapvm_store *store, uint64_t *root_bytes)
{
    __builtin_unwind_init(); /* saves every register in which a caller may hold a reference */
    const struct heap *heap = &store->heap;
    struct marker marker = {.heap = heap};
    memset(heap->space->new_marks, 0,
           (size_t)heap->space->block_count * MARK_WORDS_OF_A_BLOCK * sizeof(uint64_t));
    marker.lacks_memory = !ARRAY_RESERVE(&marker.found, MOST_PUSHED_AT_ONCE + 1);
    if (store->activation) {
        mark_guest_stack(&marker, store);
        mark_native_stack(&marker, store);
        mark_words(&marker, store->transfer, sizeof(store->transfer));
    }
    mark_words(&marker, &heap->exception, sizeof(heap->exception));
    mark_words(&marker, store->host_exceptions, sizeof(store->host_exceptions));
    for (const tapvm_instance *instance = store->instances; instance; instance = instance->next)
        mark_instance(&marker, instance);
    for (const struct host_object *object = store->host_objects; object; object = object->next)
        mark_host_object(&marker, object);
    const struct heap_root *root;
    LIST_FOREACH(root, &heap->roots, link)
        mark_words(&marker, root->words, root->bytes);
    free((void *)marker.found.items);
    free(marker.parts.items);
    *root_bytes = marker.root_bytes;
    return !marker.lacks_memory;
}
