/* Hands out registers, and keeps track of the locals that they hold. */
#include <assert.h>

#include "vm/baseline/lowering_state.h"

/* In reads that a pin must save: each call in the loop costs it a load, and more code. */
#define CALL_COST 2

/* The highest are the last that a call needs for its arguments. */
static unsigned highest(uint32_t registers)
{
    return 31U - (unsigned)__builtin_clz(registers);
}

static unsigned pop_register(uint32_t *registers)
{
    unsigned reg = highest(*registers);
    *registers ^= register_bit(reg);
    return reg;
}

static uint32_t pool_for(const struct lowering *l, tapvm_type type)
{
    return l->pool & (type_is_in_vector(type) ? VECTOR_REGISTER_SET : ~VECTOR_REGISTER_SET);
}

/* The deepest operand is the last to be used. */
static void spill_one_of(struct lowering *l, uint32_t registers)
{
    for (uint32_t i = l->settled; i < l->height; i++)
        if (l->stack[i].kind == IN_REGISTER && registers & register_bit(l->stack[i].reg))
            return operand_settle(l, i);
}

static unsigned least_recently_used(const struct lowering *l, uint32_t registers)
{
    unsigned oldest = pop_register(&registers);
    while (registers) {
        unsigned reg = pop_register(&registers);
        if (l->last_use[reg] < l->last_use[oldest])
            oldest = reg;
    }
    return oldest;
}

void register_claim(struct lowering *l, unsigned reg)
{
    if (l->owned & register_bit(reg))
        spill_one_of(l, register_bit(reg));
    l->cache.registers &= ~register_bit(reg);
    l->locked |= register_bit(reg);
}

unsigned register_take(struct lowering *l, tapvm_type type)
{
    uint32_t usable = pool_for(l, type) & ~l->locked & ~l->pins.registers;
    assert(usable);
    if (!(usable & ~l->owned))
        spill_one_of(l, usable);
    usable &= ~l->owned;
    uint32_t empty = usable & ~l->cache.registers;
    unsigned reg = empty ? highest(empty) : least_recently_used(l, usable);
    register_claim(l, reg);
    return reg;
}

void cache_add(struct lowering *l, unsigned reg, uint32_t local)
{
    l->cache.registers |= register_bit(reg);
    l->cache.locals[reg] = (uint16_t)local;
    l->register_of[local] = (uint8_t)reg;
    l->last_use[reg] = l->step->instruction.offset;
}

void cache_set(struct lowering *l, const struct cache *cache)
{
    l->cache = *cache;
    for (uint32_t rest = cache->registers; rest;) {
        unsigned reg = pop_register(&rest);
        l->register_of[cache->locals[reg]] = (uint8_t)reg;
    }
}

void cache_intersect(struct cache *cache, const struct cache *other)
{
    cache->registers &= other->registers;
    for (uint32_t rest = cache->registers; rest;) {
        unsigned reg = pop_register(&rest);
        if (cache->locals[reg] != other->locals[reg])
            cache->registers ^= register_bit(reg);
    }
}

static void load_locals(struct lowering *l, const struct cache *from, uint32_t registers)
{
    for (registers &= from->registers; registers;) {
        unsigned reg = pop_register(&registers);
        uint32_t local = from->locals[reg];
        asm_load(&l->code, reg, slot_place(l, local), slot_bytes(l->local_types[local]));
        cache_add(l, reg, local);
    }
}

void cache_after_call(struct lowering *l)
{
    l->locked = 0;
    l->cache.registers &= CALLEE_SAVED_SET;
    load_locals(l, &l->pins, ~CALLEE_SAVED_SET);
}

void cache_restore(struct lowering *l)
{
    load_locals(l, &l->cache, ~CALLEE_SAVED_SET);
    for (uint32_t i = l->settled; i < l->height; i++)
        if (l->stack[i].kind == IN_REGISTER)
            asm_load(&l->code, l->stack[i].reg, operand_slot(l, i), slot_bytes(l->stack[i].type));
}

static bool is_on_local(const struct wasm_step *step)
{
    return step->instruction.opcode >= OP_LOCAL_GET && step->instruction.opcode <= OP_LOCAL_TEE;
}

/* Returns how many calls the loop holds. */
static uint32_t count_uses(struct lowering *l, const struct wasm_step *loop)
{
    uint32_t calls = 0;
    for (const struct wasm_step *step = loop; step < loop + loop->span; step++) {
        calls += step->ends_block && opcode_is_call(step->instruction.opcode);
        if (!is_on_local(step))
            continue;
        struct local_use *use = &l->local_uses[step->instruction.index];
        bool is_read = step->instruction.opcode == OP_LOCAL_GET;
        use->is_read_first |= is_read && !use->is_seen;
        use->is_written |= !is_read;
        use->is_seen = true;
        use->reads += is_read;
    }
    return calls;
}

/* A local that is written first is cached anyway. One that a turn changes gains the most. */
static uint32_t worth_of(struct local_use use, uint32_t calls)
{
    uint32_t worth = use.is_read_first ? use.reads + 2 * use.is_written : 0;
    return worth > CALL_COST * calls ? worth : 0;
}

/* Takes the place of the least worthy so far. `worths` is by register. */
static void offer_pin(struct lowering *l, uint32_t *worths, uint32_t local, uint32_t worth)
{
    uint32_t rest = pool_for(l, l->local_types[local]);
    unsigned least = highest(rest);
    while (__builtin_popcount(rest) > UNPINNED_REGISTERS) {
        unsigned reg = pop_register(&rest);
        if (worths[reg] < worths[least])
            least = reg;
    }
    if (worth <= worths[least])
        return;
    worths[least] = worth;
    l->pins.registers |= register_bit(least);
    l->pins.locals[least] = (uint16_t)local;
}

void cache_enter_loop(struct lowering *l)
{
    const struct wasm_step *loop = l->step;
    l->cache.registers = 0;
    if (flow_block(&l->graph, loop)[1].holds_loop)
        return;
    uint32_t calls = count_uses(l, loop);
    uint32_t worths[REGISTER_COUNT] = {0};
    for (const struct wasm_step *step = loop; step < loop + loop->span; step++) {
        if (!is_on_local(step))
            continue;
        struct local_use *use = &l->local_uses[step->instruction.index];
        uint32_t worth = worth_of(*use, calls);
        if (worth)
            offer_pin(l, worths, step->instruction.index, worth);
        *use = (struct local_use){0};
    }
    load_locals(l, &l->pins, UINT32_MAX);
}
