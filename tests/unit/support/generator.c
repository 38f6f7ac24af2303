/* The sections of a generated program. Its code comes from the other generator_*.c. */
#include "tests/unit/support/generator_state.h"

#include <stdio.h>
#include <stdlib.h>

#include "vm/module/encoding.h"

#define ENTRY_COUNT (FUNCTION_COUNT - 1)
#define MAX_PAGES 3

const wasm_type value_types[TYPE_COUNT] = {TAPVM_I32,       TAPVM_I64,    TAPVM_F32,
                                           TAPVM_F64,       TAPVM_V128,   TAPVM_FUNCREF,
                                           TAPVM_EXTERNREF, TAPVM_ANYREF, NODE_REFERENCE};

/* SplitMix64 */
uint64_t next_random(uint64_t *state)
{
    uint64_t value = *state += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

wasm_type random_reference_type(struct generator *g)
{
    uint32_t end = g->has_objects ? TYPE_COUNT : PLAIN_TYPE_COUNT;
    return value_types[NUMBER_TYPE_COUNT + below(g, end - NUMBER_TYPE_COUNT)];
}

wasm_type random_type(struct generator *g)
{
    if (one_in(g, 4))
        return TAPVM_I32;
    if (one_in(g, g->has_objects ? 3 : 14))
        return random_reference_type(g);
    return value_types[below(g, NUMBER_TYPE_COUNT)];
}

struct type_list random_list(struct generator *g)
{
    struct type_list list = {.count = below(g, one_in(g, 2) ? 2 : USUAL_LIST + 1)};
    for (uint32_t i = 0; i < list.count; i++)
        list.types[i] = random_type(g);
    return list;
}

/* Now and then, more values of one kind than compiled code has registers to pass. */
static struct type_list random_signature_list(struct generator *g)
{
    if (!one_in(g, 8))
        return random_list(g);
    wasm_type usual = one_in(g, 2) ? TAPVM_V128 : random_type(g);
    struct type_list list = {.count = MAX_LIST};
    for (uint32_t i = 0; i < list.count; i++)
        list.types[i] = one_in(g, 4) ? random_type(g) : usual;
    return list;
}

uint32_t add_shape(struct generator *g, struct shape shape)
{
    if (!ARRAY_PUSH(&g->shapes, shape))
        abort();
    return type_of_shape((uint32_t)g->shapes.count - 1);
}

/* The host's, the other functions', the entry points', and then the tags'. */
static void choose_signatures(struct generator *g)
{
    add_shape(g, (struct shape){{2, {TAPVM_I32, TAPVM_I64}}, {1, {TAPVM_I64}}});
    for (uint32_t i = 1; i < FUNCTION_COUNT; i++) {
        struct shape shape = g->shapes.items[i - 1];
        if (g->pointer_count) {
            shape = (struct shape){.parameters.count = g->pointer_count};
            for (uint32_t j = 0; j < g->pointer_count; j++)
                shape.parameters.types[j] = TAPVM_I32;
        } else if (!one_in(g, 4)) {
            shape.parameters = random_signature_list(g);
            shape.results = random_signature_list(g);
        }
        add_shape(g, shape);
    }
    for (uint32_t i = 1; i < FUNCTION_COUNT; i++)
        add_shape(g, (struct shape){.results = g->shapes.items[i].results});
    for (uint32_t i = 0; i < TAG_COUNT; i++)
        add_shape(
            g, (struct shape){.parameters = g->unwinds ? random_list(g) : (struct type_list){0}});
}

static void write_function(struct generator *g, struct shape shape)
{
    for (g->local_count = 0; g->local_count < shape.parameters.count; g->local_count++)
        g->locals[g->local_count] = shape.parameters.types[g->local_count];
    /* Few locals of a type make it likely that one is written while the stack still holds it. */
    uint32_t declared = (2 + below(g, 2)) * TYPE_COUNT;
    put_unsigned(&g->code, declared + 1);
    for (uint32_t i = 0; i < declared; i++) {
        g->locals[g->local_count++] = value_types[i % TYPE_COUNT];
        put_unsigned(&g->code, 1);
        put_type(&g->code, value_types[i % TYPE_COUNT]);
    }
    put_unsigned(&g->code, 1);
    put_type(&g->code, TAPVM_EXNREF);
    if (g->pointer_count)
        emit_code_of_accesses(g);
    else
        emit_function_code(g, shape.results);
}

static void emit_fuel_and_arguments(struct generator *g, struct type_list parameters)
{
    put_i32(&g->code, 10 + (int32_t)below(g, 100));
    emit_indexed(g, OP_GLOBAL_SET, FUEL_GLOBAL);
    for (uint32_t i = 0; i < parameters.count; i++)
        generate_constant(g, parameters.types[i]);
}

static void write_entry(struct generator *g, uint32_t callee)
{
    put_unsigned(&g->code, 0);
    if (g->pointer_count)
        emit_pointer_arguments(g);
    else
        emit_fuel_and_arguments(g, g->shapes.items[callee].parameters);
    emit_indexed(g, OP_CALL, callee);
    emit(g, OP_END);
}

static binary write_bodies(struct generator *g)
{
    binary bodies = {0};
    put_unsigned(&bodies, FUNCTION_COUNT - 1 + ENTRY_COUNT);
    for (uint32_t i = 1; i < FUNCTION_COUNT; i++) {
        write_function(g, g->shapes.items[i]);
        put_sized(&bodies, &g->code);
    }
    for (uint32_t i = 1; i < FUNCTION_COUNT; i++) {
        write_entry(g, i);
        put_sized(&bodies, &g->code);
    }
    return bodies;
}

static void put_list(binary *out, struct type_list list)
{
    put_unsigned(out, list.count);
    for (uint32_t i = 0; i < list.count; i++)
        put_type(out, list.types[i]);
}

static void put_types(struct generator *g, binary *module)
{
    put_unsigned(&g->code, 1 + g->shapes.count);
    put_object_types(&g->code);
    for (size_t i = 0; i < g->shapes.count; i++) {
        put_byte(&g->code, WASM_FUNCTION_TYPE_CODE);
        put_list(&g->code, g->shapes.items[i].parameters);
        put_list(&g->code, g->shapes.items[i].results);
    }
    put_section(module, SECTION_TYPE, &g->code);
}

static void put_functions(binary *module)
{
    binary out = {0};
    put_unsigned(&out, 1);
    put_name(&out, "host");
    put_name(&out, "step");
    put_byte(&out, WASM_FUNCTION);
    put_unsigned(&out, type_of_shape(HOST_FUNCTION));
    put_section(module, SECTION_IMPORT, &out);

    put_unsigned(&out, FUNCTION_COUNT - 1 + ENTRY_COUNT);
    for (uint32_t i = 1; i < FUNCTION_COUNT + ENTRY_COUNT; i++)
        put_unsigned(&out, type_of_shape(i));
    put_section(module, SECTION_FUNCTION, &out);
}

static void put_limits(binary *out, uint32_t min, uint32_t max, bool is_shared, bool is_wide)
{
    put_byte(out, (uint8_t)(is_wide << 2 | is_shared << 1 | 1));
    put_unsigned(out, min);
    put_unsigned(out, max);
}

static void put_tables_and_memories(const struct generator *g, binary *module)
{
    binary out = {0};
    put_unsigned(&out, TABLE_COUNT);
    for (uint32_t table = 0; table < TABLE_COUNT; table++) {
        put_type(&out, table == CALL_TABLE
                           ? TAPVM_FUNCREF
                           : value_types[NUMBER_TYPE_COUNT + table - FUNCREF_TABLE]);
        put_limits(&out, TABLE_SIZE, 2 * TABLE_SIZE, false, g->is_wide_table[table]);
    }
    put_section(module, SECTION_TABLE, &out);

    put_unsigned(&out, g->memory_count);
    for (uint32_t i = 0; i < g->memory_count; i++)
        put_limits(&out, 1, MAX_PAGES, g->has_shared_memory, g->is_wide_memory[i]);
    put_section(module, SECTION_MEMORY, &out);
}

static void put_tags(binary *module)
{
    binary out = {0};
    put_unsigned(&out, TAG_COUNT);
    for (uint32_t i = 0; i < TAG_COUNT; i++) {
        put_byte(&out, 0);
        put_unsigned(&out, type_of_shape(FIRST_TAG_TYPE + i));
    }
    put_section(module, SECTION_TAG, &out);
}

static void put_globals(struct generator *g, binary *module)
{
    uint32_t object_count = g->has_objects ? OBJECT_TYPE_COUNT : 0;
    put_unsigned(&g->code, GLOBAL_COUNT + object_count);
    for (uint32_t i = 0; i < GLOBAL_COUNT; i++) {
        wasm_type type = i == FUEL_GLOBAL ? TAPVM_I32 : TAPVM_I64;
        if (i < TYPE_COUNT)
            type = value_types[i];
        put_type(&g->code, type);
        put_byte(&g->code, true);
        generate_constant(g, type);
        if (type == TAPVM_I64 && one_in(g, 2)) {
            generate_constant(g, type);
            emit(g, OP_I64_ADD + below(g, OP_I64_MUL - OP_I64_ADD + 1));
        }
        emit(g, OP_END);
    }
    for (uint32_t type = 0; type < object_count; type++) {
        put_type(&g->code, REFERENCE_TO(type) | WASM_NON_NULL);
        put_byte(&g->code, true);
        generate_default_object(g, type);
        emit(g, OP_END);
    }
    put_section(module, SECTION_GLOBAL, &g->code);
}

static void put_export(binary *out, const char *stem, uint32_t number, enum wasm_extern_kind kind,
                       uint32_t index)
{
    char name[16];
    snprintf(name, sizeof(name), "%s%u", stem, number);
    put_name(out, kind == WASM_MEMORY ? stem : name);
    put_byte(out, kind);
    put_unsigned(out, index);
}

static void put_exports(const struct generator *g, binary *module)
{
    uint32_t rounds = g->pointer_count + 1;
    binary out = {0};
    put_unsigned(&out, 1 + GLOBAL_COUNT + ENTRY_COUNT * rounds);
    put_export(&out, "memory", 0, WASM_MEMORY, 0);
    for (uint32_t i = 0; i < GLOBAL_COUNT; i++)
        put_export(&out, "g", i, WASM_GLOBAL, i);
    for (uint32_t i = 0; i < ENTRY_COUNT * rounds; i++)
        put_export(&out, "run", i, WASM_FUNCTION, FUNCTION_COUNT + i / rounds);
    put_section(module, SECTION_EXPORT, &out);
}

static void put_segment_mode(binary *out, bool is_passive, uint32_t target, bool is_wide)
{
    put_unsigned(out, target ? 2 : is_passive);
    if (target)
        put_unsigned(out, target);
    if (!is_passive) {
        put_indexed(out, is_wide ? OP_I64_CONST : OP_I32_CONST, 0);
        put_opcode(out, OP_END);
    }
}

static void put_elements(const struct generator *g, binary *module)
{
    binary out = {0};
    put_unsigned(&out, PASSIVE_SEGMENT + 1);
    for (uint32_t segment = 0; segment <= PASSIVE_SEGMENT; segment++) {
        put_segment_mode(&out, segment == PASSIVE_SEGMENT, CALL_TABLE,
                         g->is_wide_table[CALL_TABLE]);
        if (segment == PASSIVE_SEGMENT)
            put_byte(&out, WASM_FUNCTION);
        put_unsigned(&out, TABLE_SIZE - 1); /* the last slot stays null */
        for (uint32_t i = 0; i < TABLE_SIZE - 1; i++)
            put_unsigned(&out, i % FUNCTION_COUNT);
    }
    put_section(module, SECTION_ELEMENT, &out);
}

static void put_code_and_data(struct generator *g, binary *module, binary *bodies)
{
    binary out = {0};
    put_unsigned(&out, PASSIVE_SEGMENT + g->memory_count);
    put_section(module, SECTION_DATA_COUNT, &out);
    put_section(module, SECTION_CODE, bodies);

    put_unsigned(&out, PASSIVE_SEGMENT + g->memory_count);
    for (uint32_t segment = 0; segment < PASSIVE_SEGMENT + g->memory_count; segment++) {
        uint32_t memory = segment > PASSIVE_SEGMENT ? segment - PASSIVE_SEGMENT : 0;
        put_segment_mode(&out, segment == PASSIVE_SEGMENT, memory, g->is_wide_memory[memory]);
        put_unsigned(&out, DATA_BYTES);
        for (uint32_t i = 0; i < DATA_BYTES; i++)
            put_byte(&out, (uint8_t)next_random(&g->random));
    }
    put_section(module, SECTION_DATA, &out);
}

static void choose_storage(struct generator *g, bool is_varied)
{
    g->memory_count = is_varied ? 1 + below(g, MAX_MEMORIES) : 1;
    for (uint32_t i = 0; i < g->memory_count; i++)
        g->is_wide_memory[i] = is_varied && (g->memory_count == 1 || one_in(g, 2));
    for (uint32_t i = 0; i < TABLE_COUNT; i++)
        g->is_wide_table[i] = is_varied && one_in(g, 2);
}

static binary write_module(struct generator *g)
{
    choose_signatures(g);
    binary bodies = write_bodies(g); /* first, since blocks add types */

    binary module = {0};
    put_preamble(&module);
    put_types(g, &module);
    put_functions(&module);
    put_tables_and_memories(g, &module);
    put_tags(&module);
    put_globals(g, &module);
    put_exports(g, &module);
    put_elements(g, &module);
    put_code_and_data(g, &module, &bodies);
    free(g->shapes.items);
    return module;
}

binary generate_program(uint64_t seed)
{
    struct generator g = {.random = seed,
                          .has_shared_memory = seed % 2,
                          .unwinds = seed % 4 >= 2,
                          .has_objects = seed % 5 % 2};
    choose_storage(&g, seed % 3 == 1);
    g.hazard = 8U << below(&g, 7);
    return write_module(&g);
}

binary generate_accesses(uint64_t seed)
{
    struct generator g = {.random = seed, .hazard = 512, .pointer_count = POINTER_COUNT};
    choose_storage(&g, seed % 3 == 1);
    return write_module(&g);
}
