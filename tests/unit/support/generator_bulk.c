/* Generated instructions on whole memories, tables and segments, of either width. */
#include "tests/unit/support/generator_state.h"

/* NOLINTBEGIN(misc-no-recursion): go_down bounds it */

void generate_widening(struct generator *g, bool is_wide)
{
    /* Each leads back into bounds if its upper bits are lost, or if a sum wraps. */
    static const int64_t far[] = {INT64_C(1) << 32, INT64_C(1) << 36, INT64_MIN, -DATA_BYTES};
    if (!is_wide)
        return;
    emit(g, OP_I64_EXTEND_I32_U);
    if (takes_risk(g)) {
        emit(g, OP_I64_CONST);
        put_signed(&g->code, PICK(g, far));
        emit(g, OP_I64_ADD);
    }
}

static void emit_index(struct generator *g, uint32_t mask, bool is_wide)
{
    emit_bounded(g, mask);
    generate_widening(g, is_wide);
}

void generate_table_read(struct generator *g, wasm_type type)
{
    emit_index(g, TABLE_SIZE - 1, g->is_wide_table[table_of(type)]);
    emit_indexed(g, OP_TABLE_GET, table_of(type));
}

void generate_size_query(struct generator *g)
{
    bool grows = one_in(g, 2), is_wide;
    if (one_in(g, 2)) {
        uint32_t memory = below(g, g->memory_count);
        is_wide = g->is_wide_memory[memory];
        if (grows)
            emit_index(g, 1, is_wide);
        emit_indexed(g, grows ? OP_MEMORY_GROW : OP_MEMORY_SIZE, memory);
    } else {
        wasm_type type = random_reference_type(g);
        is_wide = g->is_wide_table[table_of(type)];
        if (grows) {
            generate_value(g, type);
            emit_index(g, 3, is_wide);
        }
        emit_indexed(g, grows ? OP_TABLE_GROW : OP_TABLE_SIZE, table_of(type));
    }
    if (is_wide)
        emit(g, OP_I32_WRAP_I64);
}

void generate_bulk_memory(struct generator *g)
{
    static const enum opcode opcodes[] = {OP_MEMORY_INIT, OP_MEMORY_COPY, OP_MEMORY_FILL};
    enum opcode opcode = PICK(g, opcodes);
    uint32_t to = below(g, g->memory_count), from = below(g, g->memory_count);
    bool is_to_wide = g->is_wide_memory[to];
    bool is_from_wide = opcode == OP_MEMORY_COPY && g->is_wide_memory[from];
    emit_index(g, DATA_BYTES / 2 - 1, is_to_wide);
    emit_index(g, DATA_BYTES / 2 - 1, is_from_wide);
    emit_index(g, DATA_BYTES / 2 - 1, is_to_wide && (is_from_wide || opcode == OP_MEMORY_FILL));
    emit_indexed(g, opcode, opcode == OP_MEMORY_INIT ? PASSIVE_SEGMENT : to);
    if (opcode != OP_MEMORY_FILL)
        put_unsigned(&g->code, opcode == OP_MEMORY_INIT ? to : from);
}

void generate_table_write(struct generator *g)
{
    wasm_type type = one_in(g, 2) ? TAPVM_FUNCREF : random_reference_type(g);
    bool fills = one_in(g, 2), is_wide = g->is_wide_table[table_of(type)];
    emit_index(g, TABLE_SIZE / 2 - 1, is_wide);
    generate_value(g, type);
    if (fills)
        emit_index(g, TABLE_SIZE / 2 - 1, is_wide);
    emit_indexed(g, fills ? OP_TABLE_FILL : OP_TABLE_SET, table_of(type));
}

void generate_table_copy(struct generator *g)
{
    uint32_t from = one_in(g, 2) ? CALL_TABLE : FUNCREF_TABLE;
    bool copies = one_in(g, 2);
    bool is_to_wide = g->is_wide_table[FUNCREF_TABLE];
    bool is_from_wide = copies && g->is_wide_table[from];
    emit_index(g, TABLE_SIZE / 2 - 1, is_to_wide);
    emit_index(g, TABLE_SIZE / 2 - 1, is_from_wide);
    emit_index(g, TABLE_SIZE / 2 - 1, is_to_wide && is_from_wide);
    emit_indexed(g, copies ? OP_TABLE_COPY : OP_TABLE_INIT,
                 copies ? FUNCREF_TABLE : PASSIVE_SEGMENT);
    put_unsigned(&g->code, copies ? from : FUNCREF_TABLE);
}

void generate_segment_drop(struct generator *g)
{
    enum opcode opcode = one_in(g, 2) ? OP_DATA_DROP : OP_ELEM_DROP;
    emit_indexed(g, opcode, takes_risk(g) ? PASSIVE_SEGMENT : 0);
}

/* NOLINTEND(misc-no-recursion) */
