/* https://webassembly.github.io/spec/core/exec/instructions.html#aggregate-instructions */
#include "vm/runtime/objects/object_instructions.h"

#include <sys/param.h>

#include "vm/heap/heap.h"
#include "vm/heap/references.h"

static enum trap_kind new_struct(tapvm_store *store, const struct defined_type *type,
                                 bool is_default, union slot *operands)
{
    struct object *object = heap_allocate(store, struct_bytes(type), is_default);
    if (!object)
        return TRAP_HEAP_EXHAUSTED;
    object->type = type;
    for (uint32_t i = 0; !is_default && i < type->signature.parameter_count; i++)
        field_write(object->fields + type->fields[i].offset, &operands[i], type->fields[i].bytes);
    operands[0].ref = object;
    return NO_TRAP;
}

/* Each copy doubles what is there, until that would outgrow the first cache. */
static void fill_elements(struct array *array, uint32_t first, const union slot *value,
                          uint32_t count)
{
    enum {
        MOST_COPIED_BYTES = 8192
    };
    char *start = array_element(array, first);
    size_t done = array->type->fields->bytes, total = count * done;
    if (count)
        field_write(start, value, (unsigned)done);
    for (size_t bytes; done < total; done += bytes) {
        bytes = MIN(MIN(done, total - done), MOST_COPIED_BYTES);
        memcpy(start + done, start, bytes);
    }
}

static enum trap_kind check_segment(const tapvm_instance *instance, const struct defined_type *type,
                                    uint32_t segment, uint64_t from, uint64_t count)
{
    const struct wasm_module *wasm = instance->module->wasm;
    if (type_is_reference(type->parts->shape)) {
        uint32_t size =
            instance->is_element_dropped[segment] ? 0 : wasm->elements[segment].item_count;
        return from + count > size ? TRAP_TABLE_BOUNDS : NO_TRAP;
    }
    uint32_t size = instance->is_data_dropped[segment] ? 0 : wasm->datas[segment].bytes.size;
    return from + count * type->fields->bytes > size ? TRAP_MEMORY_BOUNDS : NO_TRAP;
}

static void copy_segment(const tapvm_instance *instance, struct array *array, uint32_t to,
                         uint32_t segment, uint32_t from, uint32_t count)
{
    if (!type_is_reference(array->type->parts->shape)) {
        memcpy(array_element(array, to), instance->module->wasm->datas[segment].bytes.data + from,
               (size_t)count * array->type->fields->bytes);
        return;
    }
    for (uint32_t i = 0; i < count; i++)
        field_write(array_element(array, to + i),
                    &(union slot){.ref = instance_element(instance, segment, from + i)},
                    sizeof(void *));
}

static bool is_zero(const union slot *value, unsigned bytes)
{
    static const union slot zero;
    return bytes == sizeof(zero) ? memcmp(value->v128, zero.v128, sizeof(zero)) == 0 : !value->bits;
}

static enum trap_kind new_array(tapvm_instance *instance, enum opcode opcode,
                                const struct defined_type *type, uint32_t second_index,
                                union slot *operands)
{
    bool has_segment = opcode == OP_ARRAY_NEW_DATA || opcode == OP_ARRAY_NEW_ELEM;
    uint32_t length = opcode == OP_ARRAY_NEW_FIXED
                          ? second_index
                          : operands[opcode == OP_ARRAY_NEW_DEFAULT ? 0 : 1].i32;
    enum trap_kind trap = has_segment
                              ? check_segment(instance, type, second_index, operands[0].i32, length)
                              : NO_TRAP;
    if (trap)
        return trap;
    /* The pages of a large array of zeros stay untouched. */
    bool wants_zeros = opcode == OP_ARRAY_NEW_DEFAULT ||
                       (opcode == OP_ARRAY_NEW && is_zero(&operands[0], type->fields->bytes));
    struct array *array = heap_new_array(instance->store, type, length, wants_zeros);
    if (!array)
        return TRAP_HEAP_EXHAUSTED;
    if (has_segment)
        copy_segment(instance, array, 0, second_index, operands[0].i32, length);
    else if (opcode == OP_ARRAY_NEW_FIXED)
        for (uint32_t i = 0; i < length; i++)
            field_write(array_element(array, i), &operands[i], type->fields->bytes);
    else if (!wants_zeros)
        fill_elements(array, 0, &operands[0], length);
    operands[0].ref = array;
    return NO_TRAP;
}

static enum trap_kind copy_elements(const union slot *operands)
{
    struct array *target = operands[0].ref, *source = operands[2].ref;
    uint64_t to = operands[1].i32, from = operands[3].i32, count = operands[4].i32;
    if (!target || !source)
        return TRAP_NULL_ARRAY;
    if (to + count > target->length || from + count > source->length)
        return TRAP_ARRAY_BOUNDS;
    memmove(array_element(target, operands[1].i32), array_element(source, operands[3].i32),
            count * target->type->fields->bytes);
    return NO_TRAP;
}

/* array.fill, array.init_data and array.init_elem */
static enum trap_kind write_elements(const tapvm_instance *instance, enum opcode opcode,
                                     uint32_t segment, const union slot *operands)
{
    struct array *array = operands[0].ref;
    uint32_t to = operands[1].i32, count = operands[3].i32;
    if (!array)
        return TRAP_NULL_ARRAY;
    if ((uint64_t)to + count > array->length)
        return TRAP_ARRAY_BOUNDS;
    if (opcode == OP_ARRAY_FILL) {
        fill_elements(array, to, &operands[2], count);
        return NO_TRAP;
    }
    enum trap_kind trap = check_segment(instance, array->type, segment, operands[2].i32, count);
    if (!trap)
        copy_segment(instance, array, to, segment, operands[2].i32, count);
    return trap;
}

enum trap_kind run_object_instruction(tapvm_instance *instance, enum opcode opcode, uint32_t index,
                                      uint32_t second_index, union slot *operands)
{
    switch (opcode) {
    case OP_STRUCT_NEW:
    case OP_STRUCT_NEW_DEFAULT:
        return new_struct(instance->store, module_type(instance->module, index),
                          opcode == OP_STRUCT_NEW_DEFAULT, operands);
    case OP_ARRAY_NEW ... OP_ARRAY_NEW_ELEM:
        return new_array(instance, opcode, module_type(instance->module, index), second_index,
                         operands);
    case OP_ARRAY_COPY:
        return copy_elements(operands);
    case OP_ANY_CONVERT_EXTERN:
    case OP_EXTERN_CONVERT_ANY:
        return convert_reference(instance->store,
                                 opcode == OP_ANY_CONVERT_EXTERN ? TAPVM_ANYREF : TAPVM_EXTERNREF,
                                 operands)
                   ? NO_TRAP
                   : TRAP_HEAP_EXHAUSTED;
    case OP_REF_I31:
        operands[0].bits = i31_from(operands[0].i32);
        return NO_TRAP;
    default:
        return write_elements(instance, opcode, second_index, operands);
    }
}
