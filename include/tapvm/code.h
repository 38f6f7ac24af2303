/*
 * Guest code as tools see it, in any language: units, functions, instructions and running frames.
 * Every function here may be called from any thread.
 */
#ifndef TAPVM_CODE_H
#define TAPVM_CODE_H

#include <tapvm/base.h>

/* Everything that observes one engine hangs from its instrumenter, and ends with it. */
typedef struct tapvm_instrumenter tapvm_instrumenter;
/* A loaded module. It, its functions and their strings live until it is unloaded. */
typedef struct tapvm_unit tapvm_unit;
typedef struct tapvm_function tapvm_function;
/* A guest function at one event. Valid only during the callback that receives it. */
typedef struct tapvm_frame tapvm_frame;

/* The offset that names a whole function as a site. */
#define TAPVM_WHOLE_FUNCTION UINT32_MAX

enum tapvm_trait {
    TAPVM_TRAIT_CALL = 1 << 0,
    TAPVM_TRAIT_LOOP = 1 << 1,
    TAPVM_TRAIT_BRANCH = 1 << 2,
    TAPVM_TRAIT_MEMORY = 1 << 3,
    TAPVM_TRAIT_WRAPPER = 1 << 4, /* the language's own scaffolding, which cannot be probed */
};

/* One row of an instruction set. Two rows may share a name. */
typedef struct tapvm_opcode {
    const char *name;
    const char *immediates; /* their kinds, such as "align offset" */
    const char *inputs;     /* their types, such as "i32 i32" */
    const char *results;
    uint32_t number;
    uint32_t traits;
} tapvm_opcode;

typedef struct tapvm_instruction {
    const tapvm_opcode *opcode;
    uint32_t offset;
    uint32_t input_count;  /* operands that it takes from the stack */
    uint32_t result_count; /* values that it leaves there */
    uint32_t immediate_count;
    uint64_t immediates[3]; /* raw bits, in the order of opcode->immediates */
} tapvm_instruction;

TAPVM_API const char *tapvm_unit_name(const tapvm_unit *unit);
TAPVM_API uint32_t tapvm_unit_function_count(const tapvm_unit *unit);
/* NULL past the last. Imports have their places in the numbering. */
TAPVM_API tapvm_function *tapvm_unit_function(tapvm_unit *unit, uint32_t index);

/* Unique in the process and never reused. The low 32 bits are the function's index. */
TAPVM_API uint64_t tapvm_function_id(const tapvm_function *function);
TAPVM_API tapvm_unit *tapvm_function_unit(const tapvm_function *function);
/* False for an import. */
TAPVM_API bool tapvm_function_has_body(const tapvm_function *function);
/* Printable UTF-8: control and invalid bytes are written as \xNN. */
TAPVM_API const char *tapvm_function_name(tapvm_function *function);
/* The source language, or NULL. */
TAPVM_API const char *tapvm_function_language(tapvm_function *function);
/* Where an instruction comes from, or with TAPVM_WHOLE_FUNCTION the function. */
TAPVM_API tapvm_source tapvm_function_source(tapvm_function *function, uint32_t offset);
/*
 * The functions that were inlined at an instruction, innermost first, and then the function itself.
 * The first is at tapvm_function_source, and each other at its call of the one before. Those that
 * do not fit in `most` are left out before the last. Returns how many it wrote. Their strings live
 * as long as the unit.
 */
TAPVM_API size_t tapvm_function_frames(tapvm_function *function, uint32_t offset,
                                       tapvm_source_frame *frames, size_t most);

/* Calls `visit` for each instruction in order of offset, until it returns false. */
TAPVM_API tapvm_error *
tapvm_function_instructions(tapvm_function *function,
                            bool (*visit)(void *data, const tapvm_instruction *), void *data);

/* Writes an instruction's immediates as text, cut to fit. */
TAPVM_API void tapvm_function_immediates(tapvm_function *function, uint32_t offset, char *text,
                                         size_t size);

TAPVM_API tapvm_function *tapvm_frame_function(const tapvm_frame *frame);
/* NULL when the event is about the whole function. */
TAPVM_API const tapvm_instruction *tapvm_frame_instruction(const tapvm_frame *frame);
TAPVM_API tapvm_tier tapvm_frame_tier(const tapvm_frame *frame);
/* The OS id of the thread that runs it. */
TAPVM_API uint32_t tapvm_frame_thread(const tapvm_frame *frame);
/* Guest calls in progress, this one included. */
TAPVM_API uint32_t tapvm_frame_depth(const tapvm_frame *frame);
/*
 * Both are false past the last value. Operand 0 is the top. In an exceptional return WebAssembly
 * has locals and no operands, and another language has what it chooses to give.
 */
TAPVM_API bool tapvm_frame_local(const tapvm_frame *frame, uint32_t index, tapvm_value *value);
TAPVM_API bool tapvm_frame_operand(const tapvm_frame *frame, uint32_t index, tapvm_value *value);
/* Writes one of the frame's values or results as its language would, printable and cut to fit. */
TAPVM_API void tapvm_frame_format_value(const tapvm_frame *frame, const tapvm_value *value,
                                        char *text, size_t size);

#endif
