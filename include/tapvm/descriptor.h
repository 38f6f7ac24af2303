/*
 * The descriptor: what the instruction set is, modules as bytes, and switches for a whole engine.
 * Every function here may be called from any thread.
 */
#ifndef TAPVM_DESCRIPTOR_H
#define TAPVM_DESCRIPTOR_H

#include <tapvm/language.h>
#include <tapvm/tapvm.h>

#include <stdio.h>

/*
 * Static rows, in order of number. Every instruction's opcode points to one. In a stack effect "t"
 * is any one value, "ref" any one reference, and "t*" the values that a type or label decides.
 */
TAPVM_API const tapvm_opcode *tapvm_instruction_set(size_t *count);

/* Writes a table with one line an instruction, and flushes the stream. */
TAPVM_API tapvm_error *tapvm_instruction_set_dump(FILE *stream);

/*
 * Gives a standard .wasm file, which tapvm_module_parse turns into an equal module. Every offset
 * and custom section stays where it was. The caller passes *bytes to free().
 */
TAPVM_API tapvm_error *tapvm_module_serialize(const tapvm_module *module, void **bytes,
                                              size_t *size);

/* Whether both serialize to the same bytes. Their engines and file names do not matter. */
TAPVM_API bool tapvm_module_equal(const tapvm_module *first, const tapvm_module *second);

/* What to turn on. False leaves a switch as it is. */
typedef struct tapvm_engine_config {
    size_t size; /* sizeof this struct, so that it can grow */
    /* Each function has its probes with the standard tags of <tapvm/probe.h>. */
    bool instrumentation;
    /* DWARF lines are read as a module loads, so that no event has to wait for them. */
    bool source_information;
} tapvm_engine_config;

/* Applies to every function that exists and every one loaded later, until the engine is freed. */
TAPVM_API tapvm_error *tapvm_engine_update(tapvm_engine *engine, const tapvm_engine_config *config);

/* The same for any language. Only these three are in libtapvm-instrument. */

/* Its name and its instruction set. Good as long as the instrumenter. */
TAPVM_API const tapvm_language *tapvm_instrumenter_language(const tapvm_instrumenter *instrumenter);
TAPVM_API tapvm_error *tapvm_language_dump(const tapvm_language *language, FILE *stream);
TAPVM_API tapvm_error *tapvm_instrumenter_update(tapvm_instrumenter *instrumenter,
                                                 const tapvm_engine_config *config);

#endif
