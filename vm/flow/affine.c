/* Runs one turn of a loop on symbols, and sees what has changed. */
#include "vm/flow/affine.h"

#include <sys/param.h>

#define MOST_STEPS 600
#define MOST_HEIGHT 32

struct symbol {
    enum {
        UNKNOWN,
        SUM,
        COMPARISON, /* true at least while `sum` has not reached `high` */
        EQUALITY,   /* the opposite of an AFFINE_CYCLIC comparison */
    } kind;
    struct linear_sum sum, high;
    enum affine_order order;
    bool is_64_bit;
};

struct turn {
    const struct wasm_module *wasm;
    struct affine_loop *loop;
    struct symbol stack[MOST_HEIGHT];
    struct {
        uint32_t local;
        struct symbol value;
    } written[MOST_WRITTEN_LOCALS];
    uint32_t height, written_count;
    uint32_t depth; /* of the labels that were opened in the loop */
};

static uint64_t wrap(uint64_t value, bool is_64_bit)
{
    return is_64_bit ? value : (uint64_t)(int32_t)value;
}

static bool is_small(uint64_t value)
{
    return value == wrap(value, false);
}

/* The terms stay sorted, and none has a factor of 0. False if they are too many. */
static bool add_term(struct linear_sum *sum, struct linear_term term, bool is_64_bit)
{
    uint32_t at = 0;
    while (at < sum->term_count && sum->terms[at].local < term.local)
        at++;
    struct linear_term *place = &sum->terms[at];
    if (at < sum->term_count && place->local == term.local) {
        term.factor += place->factor;
        memmove(place, place + 1, (--sum->term_count - at) * sizeof(term));
    }
    term.factor = wrap(term.factor, is_64_bit);
    if (!term.factor || sum->term_count == MOST_TERMS)
        return !term.factor;
    memmove(place + 1, place, (sum->term_count++ - at) * sizeof(term));
    *place = term;
    return true;
}

static bool add_multiple(struct linear_sum *sum, const struct linear_sum *other, uint64_t factor,
                         bool is_64_bit)
{
    sum->constant = wrap(sum->constant + other->constant * factor, is_64_bit);
    for (const struct linear_term *term = other->terms; term < other->terms + other->term_count;
         term++)
        if (!add_term(sum, (struct linear_term){term->local, term->factor * factor}, is_64_bit))
            return false;
    return true;
}

static bool have_same_terms(const struct linear_sum *a, const struct linear_sum *b)
{
    for (uint32_t i = 0; i < a->term_count && i < b->term_count; i++)
        if (a->terms[i].local != b->terms[i].local || a->terms[i].factor != b->terms[i].factor)
            return false;
    return a->term_count == b->term_count;
}

static bool is_constant(const struct symbol *symbol)
{
    return symbol->kind == SUM && !symbol->sum.term_count;
}

static struct symbol *written_value(struct turn *turn, uint32_t local)
{
    for (uint32_t i = 0; i < turn->written_count; i++)
        if (turn->written[i].local == local)
            return &turn->written[i].value;
    return NULL;
}

static struct symbol read_local(struct turn *turn, uint32_t local)
{
    const struct symbol *value = written_value(turn, local);
    return value ? *value
                 : (struct symbol){.kind = SUM, .sum = {.term_count = 1, .terms = {{local, 1}}}};
}

static bool write_local(struct turn *turn, uint32_t local, const struct symbol *value)
{
    if (!written_value(turn, local)) {
        if (turn->written_count == MOST_WRITTEN_LOCALS)
            return false;
        turn->written[turn->written_count++].local = local;
    }
    *written_value(turn, local) = *value;
    return true;
}

static struct symbol as_condition(struct symbol value, bool is_64_bit)
{
    if (value.kind != SUM)
        return value;
    return (struct symbol){
        .kind = COMPARISON, .sum = value.sum, .order = AFFINE_CYCLIC, .is_64_bit = is_64_bit};
}

static struct symbol swapped(struct symbol comparison)
{
    struct linear_sum low = comparison.high;
    comparison.high = comparison.sum;
    comparison.sum = low;
    return comparison;
}

static struct symbol opposite(struct symbol condition)
{
    if (condition.kind != UNKNOWN && condition.order == AFFINE_CYCLIC)
        condition.kind = condition.kind == EQUALITY ? COMPARISON : EQUALITY;
    return swapped(condition);
}

/* `opcode` is that for i32. Whether equal values pass matters only to the last turn. */
static struct symbol compare(enum opcode opcode, const struct symbol *inputs, bool is_64_bit)
{
    struct symbol result = {.kind = opcode == OP_I32_EQ ? EQUALITY : COMPARISON,
                            .sum = inputs[0].sum,
                            .high = inputs[1].sum,
                            .order = AFFINE_CYCLIC,
                            .is_64_bit = is_64_bit};
    if (opcode >= OP_I32_LT_S)
        result.order = (opcode - OP_I32_LT_S) % 2 ? AFFINE_UNSIGNED : AFFINE_SIGNED;
    bool is_greater = opcode == OP_I32_GT_S || opcode == OP_I32_GT_U || opcode >= OP_I32_GE_S;
    return is_greater ? swapped(result) : result;
}

static struct symbol combine(const struct symbol *a, uint64_t a_factor, const struct symbol *b,
                             uint64_t b_factor, bool is_64_bit)
{
    struct symbol result = {.kind = SUM};
    if (!add_multiple(&result.sum, &a->sum, a_factor, is_64_bit) ||
        !add_multiple(&result.sum, &b->sum, b_factor, is_64_bit))
        result.kind = UNKNOWN;
    return result;
}

static struct symbol compute(const struct wasm_step *step, const struct symbol *inputs)
{
    enum opcode opcode = step->instruction.opcode;
    bool is_64_bit = opcode_effects[opcode].inputs[0] == TAPVM_I64;
    const struct symbol *a = &inputs[0], *b = &inputs[1], unknown = {.kind = UNKNOWN};
    if (opcode == OP_I32_EQZ || opcode == OP_I64_EQZ)
        return opposite(as_condition(*a, is_64_bit));
    for (uint32_t i = 0; i < step->input_count; i++)
        if (inputs[i].kind != SUM)
            return unknown;
    switch (opcode) {
    case OP_I32_CONST:
    case OP_I64_CONST:
        return (struct symbol){
            .kind = SUM, .sum.constant = wrap(step->instruction.bits[0], opcode == OP_I64_CONST)};
    case OP_I32_EQ ... OP_I32_GE_U:
        return compare(opcode, inputs, false);
    case OP_I64_EQ ... OP_I64_GE_U:
        return compare(opcode - OP_I64_EQ + OP_I32_EQ, inputs, true);
    case OP_I32_WRAP_I64:
        return combine(a, 1, a, 0, false);
    case OP_I32_ADD:
    case OP_I64_ADD:
        return combine(a, 1, b, 1, is_64_bit);
    case OP_I32_SUB:
    case OP_I64_SUB:
        return combine(a, 1, b, UINT64_MAX, is_64_bit);
    case OP_I32_MUL:
    case OP_I64_MUL:
        return is_constant(b)   ? combine(a, b->sum.constant, b, 0, is_64_bit)
               : is_constant(a) ? combine(a, 0, b, a->sum.constant, is_64_bit)
                                : unknown;
    case OP_I32_SHL:
    case OP_I64_SHL: {
        uint64_t factor = UINT64_C(1) << b->sum.constant % (is_64_bit ? 64 : 32);
        return is_constant(b) ? combine(a, factor, b, 0, is_64_bit) : unknown;
    }
    default:
        return unknown;
    }
}

/* Whether it does nothing but make its result. */
static bool is_pure(const struct wasm_step *step, const struct symbol *inputs)
{
    switch (step->instruction.opcode) {
    case OP_I32_DIV_S ... OP_I32_REM_U:
    case OP_I64_DIV_S ... OP_I64_REM_U:
        return is_constant(&inputs[1]) && (int64_t)inputs[1].sum.constant > 0;
    case OP_I32_TRUNC_F32_S ... OP_I32_TRUNC_F64_U:
    case OP_I64_TRUNC_F32_S ... OP_I64_TRUNC_F64_U:
        return false;
    case OP_NOP:
    case OP_DROP ... OP_SELECT_TYPED:
    case OP_GLOBAL_GET:
    case OP_I32_TRUNC_SAT_F32_S ... OP_I64_TRUNC_SAT_F64_U:
        return true;
    default:
        return opcode_is_vector(step->instruction.opcode) ||
               (step->instruction.opcode >= OP_I32_CONST &&
                step->instruction.opcode <= OP_I64_EXTEND32_S);
    }
}

static bool add_access(struct turn *turn, const struct wasm_instruction *instruction,
                       const struct symbol *index)
{
    struct affine_loop *loop = turn->loop;
    const struct wasm_access *access = &instruction->memory;
    uint32_t at = 0;
    while (at < loop->range_count && (loop->ranges[at].memory != access->index ||
                                      !have_same_terms(&loop->ranges[at].start, &index->sum)))
        at++;
    if (index->kind != SUM || opcode_is_atomic(instruction->opcode) || at == MOST_AFFINE_RANGES ||
        loop->access_count == MOST_AFFINE_ACCESSES || access->offset > UINT32_MAX)
        return false;
    struct affine_range *range = &loop->ranges[at];
    if (at == loop->range_count)
        loop->ranges[loop->range_count++] =
            (struct affine_range){.memory = access->index, .start = index->sum};
    int64_t distance = (int64_t)wrap(index->sum.constant - range->start.constant,
                                     turn->wasm->memories[access->index].is_64_bit);
    if (!is_small((uint64_t)distance))
        return false;
    range->lowest_index = MIN(range->lowest_index, distance);
    distance += (int64_t)access->offset;
    range->highest_end =
        MAX(range->highest_end, distance + opcode_effects[instruction->opcode].access_bytes);
    loop->accesses[loop->access_count++] = (struct affine_access){at, distance};
    return true;
}

static bool add_exit(struct turn *turn, const struct wasm_step *branch, bool stays_if)
{
    struct symbol condition = as_condition(turn->stack[--turn->height], false);
    if (!stays_if)
        condition = opposite(condition);
    if (condition.kind != COMPARISON || turn->loop->exit_count == MOST_AFFINE_EXITS)
        return false;
    turn->loop->exits[turn->loop->exit_count++] =
        (struct affine_exit){.branch = branch,
                             .low = condition.sum,
                             .high = condition.high,
                             .order = condition.order,
                             .is_64_bit = condition.is_64_bit};
    return true;
}

static bool follow_control(struct turn *turn, const struct wasm_step *step)
{
    enum opcode opcode = step->instruction.opcode;
    if (opcode == OP_BLOCK || opcode == OP_IF) {
        turn->depth++;
        return opcode == OP_BLOCK || add_exit(turn, step, true);
    }
    if (opcode != OP_BR && opcode != OP_BR_IF)
        return false;
    bool goes_back = step->instruction.index == turn->depth;
    if (goes_back)
        turn->loop->last = step;
    return opcode == OP_BR ? goes_back : add_exit(turn, step, goes_back);
}

static bool follow(struct turn *turn, const struct wasm_step *step)
{
    const struct wasm_instruction *instruction = &step->instruction;
    if (opcode_is_control(instruction->opcode))
        return follow_control(turn, step);
    turn->height -= step->input_count;
    if (turn->height + 2 > MOST_HEIGHT)
        return false;
    struct symbol *inputs = &turn->stack[turn->height];
    turn->height += step->result_count;
    if (instruction->opcode == OP_LOCAL_SET || instruction->opcode == OP_LOCAL_TEE)
        return write_local(turn, instruction->index, inputs);
    if (instruction->opcode == OP_LOCAL_GET) {
        *inputs = read_local(turn, instruction->index);
        return true;
    }
    if (opcode_effects[instruction->opcode].access_bytes ? !add_access(turn, instruction, inputs)
                                                         : !is_pure(step, inputs))
        return false;
    *inputs = compute(step, inputs);
    return true;
}

/* After the turn: what it has added to a sum. False unless every turn adds the same. */
static bool find_stride(struct turn *turn, const struct linear_sum *sum, bool is_64_bit,
                        struct linear_sum *stride)
{
    *stride = (struct linear_sum){0};
    for (const struct linear_term *term = sum->terms; term < sum->terms + sum->term_count; term++) {
        struct symbol now = read_local(turn, term->local);
        if (now.kind != SUM ||
            !add_term(&now.sum, (struct linear_term){term->local, -1ULL}, true) ||
            !add_multiple(stride, &now.sum, term->factor, is_64_bit))
            return false;
    }
    for (uint32_t i = 0; i < stride->term_count; i++)
        if (written_value(turn, stride->terms[i].local))
            return false;
    return true;
}

static bool find_rate(struct turn *turn, struct affine_exit *exit)
{
    struct linear_sum low, high;
    if (!find_stride(turn, &exit->low, exit->is_64_bit, &low) ||
        !find_stride(turn, &exit->high, exit->is_64_bit, &high) || low.term_count ||
        high.term_count || !is_small(low.constant) || !is_small(high.constant))
        return false;
    int64_t rate = (int64_t)low.constant - (int64_t)high.constant;
    exit->rate = (uint64_t)(rate < 0 ? -rate : rate);
    /* Values that only move towards each other cannot wrap before they meet. */
    if (exit->order != AFFINE_CYCLIC)
        return rate && (int64_t)low.constant >= 0 && (int64_t)high.constant <= 0;
    if (rate < 0) {
        low = exit->high;
        exit->high = exit->low;
        exit->low = low;
    }
    return rate;
}

static void find_variables(struct turn *turn)
{
    for (uint32_t i = 0; i < turn->written_count; i++) {
        struct induction_variable variable = {.local = turn->written[i].local};
        struct linear_sum alone = {.term_count = 1, .terms = {{variable.local, 1}}};
        if (find_stride(turn, &alone, true, &variable.stride) &&
            (variable.stride.constant || variable.stride.term_count))
            turn->loop->variables[turn->loop->variable_count++] = variable;
    }
}

bool affine_loop_find(const struct wasm_module *wasm, const struct wasm_step *opener,
                      struct affine_loop *loop)
{
    if (opener->instruction.block->parameter_count)
        return false;
    *loop = (struct affine_loop){0};
    struct turn turn = {.wasm = wasm, .loop = loop};
    for (const struct wasm_step *step = opener + 1; !loop->last; step++)
        if (step - opener > MOST_STEPS || !follow(&turn, step))
            return false;
    for (uint32_t i = 0; i < loop->exit_count; i++)
        if (!find_rate(&turn, &loop->exits[i]))
            return false;
    for (struct affine_range *range = loop->ranges; range < loop->ranges + loop->range_count;
         range++)
        if (!find_stride(&turn, &range->start, wasm->memories[range->memory].is_64_bit,
                         &range->stride))
            return false;
    find_variables(&turn);
    return true;
}
