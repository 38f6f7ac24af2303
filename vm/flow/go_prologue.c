/* Matches the first instructions of a function against those that Go's assembler writes. */
#include "vm/flow/go_prologue.h"

#include "vm/module/instruction.h"
#include "vm/symbols/go/go_runtime.h"

#define PLACE_LOCAL 0
#define SP_LOCAL 1

struct matcher {
    const struct wasm_module *module;
    uint32_t offset, end_offset;
    struct wasm_instruction seen;
};

/* Moves past the next instruction if it has this opcode. */
static bool take(struct matcher *m, enum opcode opcode)
{
    if (m->offset == m->end_offset)
        return false;
    wasm_decode(m->module, m->offset, &m->seen);
    if (m->seen.opcode == opcode)
        m->offset = m->seen.next_offset;
    return m->seen.opcode == opcode;
}

static bool take_variable(struct matcher *m, enum opcode opcode, uint32_t index)
{
    return take(m, opcode) && m->seen.index == index;
}

static bool take_dispatch(struct matcher *m, struct go_prologue *prologue)
{
    while (take(m, OP_BLOCK) || take(m, OP_LOOP))
        continue;
    if (!take_variable(m, OP_LOCAL_GET, PLACE_LOCAL) || !take(m, OP_BR_TABLE))
        return false;
    uint32_t places = 0;
    uint32_t at = m->seen.table.labels_offset;
    while (places < m->seen.table.count && wasm_next_label(m->module, &at) == 0)
        places++;
    if (!take(m, OP_END))
        return false;
    prologue->first_resume = places;
    return true;
}

static bool take_stack_check(struct matcher *m, struct go_prologue *prologue)
{
    /* Without a dispatch, the block that unwinding leaves by is still to come. */
    take(m, OP_BLOCK);
    if (!take_variable(m, OP_LOCAL_GET, SP_LOCAL) ||
        !take_variable(m, OP_GLOBAL_GET, GO_G_GLOBAL) || !take(m, OP_I32_WRAP_I64) ||
        !take(m, OP_I32_LOAD) || m->seen.memory.offset != GO_G_STACK_GUARD)
        return false;
    if (take(m, OP_I32_CONST)) {
        prologue->guard_margin = (uint32_t)m->seen.bits[0];
        take(m, OP_I32_ADD);
    }
    if (!take(m, OP_I32_LE_U) || !take(m, OP_IF))
        return false;
    while (!take(m, OP_END))
        m->offset = m->seen.next_offset;
    prologue->checks_stack = true;
    return true;
}

static bool has_go_signature(const struct wasm_module *module, uint32_t function)
{
    const tapvm_signature *type = wasm_function_signature(module, function);
    return type->parameter_count == 1 && type->parameters[0] == TAPVM_I32 &&
           type->result_count == 1 && type->results[0] == TAPVM_I32;
}

struct go_prologue go_prologue_read(const struct wasm_module *module, uint32_t function)
{
    const struct wasm_function *body = &module->functions[function];
    struct matcher m = {
        .module = module, .offset = body->code_offset, .end_offset = body->end_offset};
    if (!has_go_signature(module, function) || !take_variable(&m, OP_GLOBAL_GET, GO_SP_GLOBAL) ||
        !take_variable(&m, OP_LOCAL_SET, SP_LOCAL))
        return (struct go_prologue){0};

    struct go_prologue prologue = {.call_offset = m.offset, .first_resume = UINT32_MAX};
    if (take_dispatch(&m, &prologue))
        prologue.call_offset = m.offset;
    m.offset = prologue.call_offset;
    if (take_stack_check(&m, &prologue))
        prologue.call_offset = m.offset;
    return prologue;
}
