/* Decodes the instructions of a validated function. Every reader of code goes through here. */
#ifndef VM_MODULE_INSTRUCTION_H
#define VM_MODULE_INSTRUCTION_H

#include "vm/module/wasm_module.h"

/* The immediates of a load, a store or an atomic instruction. */
struct wasm_access {
    uint64_t offset;
    uint32_t index; /* of the memory */
    uint8_t align_log2, lane;
};

struct wasm_instruction {
    enum opcode opcode;
    uint32_t offset;
    uint32_t next_offset;
    union {
        /* Any kind of index, a lane or a count; two in the binary's order. */
        struct {
            uint32_t index, second_index;
        };
        struct wasm_access memory;
        /* Read the `count` labels and then the default one with wasm_next_label. */
        struct {
            uint32_t count, labels_offset;
        } table;
        struct {
            const tapvm_signature *block; /* of what opens one; lives as long as the module */
            uint32_t catch_count, catches_offset; /* of try_table: see wasm_next_catch */
        };
        struct {
            uint32_t label; /* also `index`; only the two branches have it, and a source */
            wasm_type source, target;
        } cast;
        uint64_t bits[2];            /* of a constant, zero-extended */
        uint8_t lanes[VECTOR_BYTES]; /* of a shuffle */
        wasm_type exact_type;        /* of ref.null and the typed select */
    };
};

void wasm_decode(const struct wasm_module *module, uint32_t offset,
                 struct wasm_instruction *instruction);

/* The same for code that may be malformed, which is then a failure in the reader. */
struct reader;
void read_instruction(struct reader *reader, const struct wasm_module *module,
                      struct wasm_instruction *instruction);

/* All but the lane. */
struct wasm_access read_memarg(struct reader *reader);

/* Whether it is a load, a store or an atomic instruction on anything but a 32-bit memory 0. */
static inline bool wasm_is_far_access(const struct wasm_module *module,
                                      const struct wasm_instruction *instruction)
{
    return opcode_effects[instruction->opcode].access_bytes &&
           (instruction->memory.index || module->memories[0].is_64_bit);
}

/* Of the callee, in any kind of call. */
static inline const tapvm_signature *wasm_call_signature(const struct wasm_module *module,
                                                         const struct wasm_instruction *call)
{
    return opcode_is_direct_call(call->opcode) ? wasm_function_signature(module, call->index)
                                               : &module->types[call->index].signature;
}

/* Of an instruction that is no call and no control. */
static inline uint32_t wasm_input_count(const struct wasm_module *module,
                                        const struct wasm_instruction *instruction)
{
    if (instruction->opcode == OP_STRUCT_NEW)
        return module->types[instruction->index].signature.parameter_count;
    return instruction->opcode == OP_ARRAY_NEW_FIXED
               ? instruction->second_index
               : opcode_effects[instruction->opcode].input_count;
}

/* Of ref.func, or of an instruction on objects but ref.as_non_null, if it has a result. */
tapvm_type wasm_object_result(const struct wasm_module *module,
                              const struct wasm_instruction *instruction);

/* Reads the br_table label at *offset and moves past it. */
uint32_t wasm_next_label(const struct wasm_module *module, uint32_t *offset);

struct wasm_catch {
    bool has_tag;   /* else it catches all */
    bool keeps_ref; /* the label takes the exception too */
    uint32_t tag, label;
};

/* Reads the try_table clause at *offset and moves past it. */
struct wasm_catch wasm_next_catch(const struct wasm_module *module, uint32_t *offset);
struct wasm_catch read_catch(struct reader *reader);

/* Of atomic.fence, which has only one. */
void read_ordering(struct reader *reader);

/* As numbers, in the order that the opcode's row names them. Returns how many. */
uint32_t wasm_raw_immediates(const struct wasm_module *module,
                             const struct wasm_instruction *instruction, uint64_t values[static 3]);

/* As the text format writes them ("offset=8 align=2"). Text that is cut to fit ends in "...". */
void wasm_format_immediates(const struct wasm_module *module,
                            const struct wasm_instruction *instruction, char *text, size_t size);

#endif
