/* Compiles one function: its frame, the walk over its steps, and the steps on variables. */
#include "vm/baseline/baseline.h"

#include "probes/base/clock.h"
#include "vm/baseline/lowering_state.h"
#include "vm/flow/shortcuts.h"
#include "vm/runtime/site.h"

/* Deeper operands are settled, so that no search of the stack is long. */
#define MOST_UNSETTLED 16
#define LIKELY_CODE_PER_BODY_BYTE 4

void mark_site(struct lowering *l, unsigned kind)
{
    struct native_site site = {.function = l->function->index,
                               .offset = l->step->instruction.offset,
                               .height = l->height,
                               .kind = kind};
    struct section *section = l->code.section;
    struct address_row row = {assembly_here(&l->code).offset, (uint32_t)l->image->sites.count + 1};
    size_t count = section->rows.count;
    if (count && section->rows.items[count - 1].address == row.address) /* that made no code */
        l->image->sites.items[section->rows.items[count - 1].site - 1] = site;
    else
        l->code.has_failed |=
            !ARRAY_PUSH(&l->image->sites, site) || !ARRAY_PUSH(&section->rows, row);
}

uint32_t begin_cold(struct lowering *l)
{
    assembly_switch(&l->code, COLD_CODE);
    uint32_t label = label_new(&l->code);
    label_bind(&l->code, label);
    mark_site(l, 0);
    return label;
}

void end_cold(struct lowering *l)
{
    assembly_switch(&l->code, HOT_CODE);
}

void count_block(struct lowering *l, uint32_t counter)
{
    if (l->chains)
        asm_operate(
            &l->code, DO_ADD,
            at_offset(INSTANCE_REGISTER, (int64_t)instance_counter_offset(l->wasm, counter)),
            immediate(1), sizeof(uint64_t));
}

static struct place global_place(struct lowering *l, uint32_t index)
{
    struct place slot = at_offset(INSTANCE_REGISTER, instance_global_offset(l->wasm, index));
    if (index >= l->wasm->imported[WASM_GLOBAL])
        return slot;
    asm_load(&l->code, SCRATCH_2, slot, WORD_BYTES);
    return at_offset(SCRATCH_2, 0);
}

static void lower_global(struct lowering *l, const struct wasm_instruction *instruction)
{
    tapvm_type type = l->wasm->globals[instruction->index].type;
    struct place global = global_place(l, instruction->index);
    if (instruction->opcode == OP_GLOBAL_SET) {
        struct operand value = operand_pop(l);
        return operand_store(l, global, &value, slot_bytes(type));
    }
    unsigned result = result_register(l, type, NULL);
    asm_load(&l->code, result, global, slot_bytes(type));
    push_register(l, type, result);
}

static void lower_select(struct lowering *l)
{
    enum condition condition = asm_compare(&l->code, pop_comparison(l));
    l->locked = 0;
    struct operand if_false = operand_pop(l), if_true = operand_pop(l);
    bool needs_register = if_false.kind == IS_CONSTANT || type_is_in_vector(if_false.type);
    struct place other =
        needs_register ? in_register(operand_register(l, &if_false)) : operand_place(l, &if_false);
    unsigned result = operand_as_result(l, &if_true, &if_false);
    asm_move_if(&l->code, opposite(condition), result, other);
    push_register(l, if_true.type, result);
}

static void lower_value(struct lowering *l, const struct wasm_instruction *instruction)
{
    enum opcode opcode = instruction->opcode;
    switch (opcode) {
    case OP_NOP:
        return;
    case OP_DROP:
        return operands_drop_to(l, l->height - 1);
    case OP_SELECT ... OP_SELECT_TYPED:
        return lower_select(l);
    case OP_LOCAL_SET:
        return local_write(l, instruction->index);
    case OP_LOCAL_TEE:
        local_write(l, instruction->index);
        return push_slot(l, l->local_types[instruction->index], instruction->index);
    case OP_GLOBAL_GET ... OP_GLOBAL_SET:
        return lower_global(l, instruction);
    case OP_I32_LOAD ... OP_I64_STORE32:
        return lower_access(l);
    case OP_REF_NULL:
        return push_constant(l, wasm_erase(instruction->exact_type), 0);
    case OP_MEMORY_COPY ... OP_MEMORY_FILL:
        return lower_bulk(l);
    default:
        break;
    }
    if (opcode_is_control(opcode))
        lower_control(l);
    else if (opcode_is_call(opcode))
        lower_call(l);
    else if (opcode_is_vector(opcode))
        lower_vector(l);
    else if (opcode_is_atomic(opcode))
        lower_atomic(l);
    else if (opcode == OP_REF_FUNC || (opcode_is_on_objects(opcode) && opcode != OP_REF_EQ))
        lower_object(l);
    else if (!lower_scalar(l))
        lower_rare(l, AT_FAULT);
}

static bool takes_comparison(enum opcode opcode)
{
    return opcode == OP_BR_IF || opcode == OP_IF || opcode == OP_SELECT ||
           opcode == OP_SELECT_TYPED || opcode == OP_I32_EQZ || opcode == OP_I64_EQZ ||
           opcode == OP_I32_WRAP_I64 || opcode == OP_I64_EXTEND_I32_U;
}

/* The others make little or no code, and the table of sites is larger than the code as it is. */
static bool wants_site(enum opcode opcode)
{
    return opcode != OP_LOCAL_SET && opcode != OP_LOCAL_TEE && opcode != OP_I32_WRAP_I64;
}

static void lower_instruction(struct lowering *l)
{
    const struct wasm_instruction *instruction = &l->step->instruction;
    enum opcode opcode = instruction->opcode;
    if (l->is_reachable && l->height - l->settled > MOST_UNSETTLED)
        operands_settle_below(l, l->height - MOST_UNSETTLED);
    if (opcode == OP_LOCAL_GET)
        return push_slot(l, l->local_types[instruction->index], instruction->index);
    if (opcode >= OP_I32_CONST && opcode <= OP_F64_CONST)
        return push_constant(l, opcode_effects[opcode].result, instruction->bits[0]);
    if (wants_site(opcode))
        mark_site(l, 0);
    l->locked = 0;
    lower_value(l, instruction);
    if (l->height && l->stack[l->height - 1].kind == IS_COMPARISON &&
        !takes_comparison(next_opcode(l)))
        evaluate_comparison(l);
}

static void lower_step(struct lowering *l)
{
    unsigned needs = l->step_needs && l->is_reachable ? l->step_needs[l->step - l->graph.steps] : 0;
    if (!needs)
        return lower_instruction(l);
    struct step_events events = step_events_for(l->step->instruction.opcode, needs);
    lower_probe(l, events.enter, AT_ENTERED);
    if (events.returns_before)
        lower_probe(l, SITE_RETURN, AT_RETURNED);
    lower_instruction(l);
    if (events.returns_after)
        lower_probe(l, SITE_RETURN, events.after);
}

static void lower_body(struct lowering *l)
{
    bool is_probed = l->recipe->needs & TAPVM_NEEDS_ENTER;
    if (is_probed)
        lower_probe(l, SITE_FUNCTION_ENTER, AT_BEGUN);
    for (;; l->step++) {
        if (!l->is_reachable)
            l->step = wasm_skip_unreachable(l->step);
        lower_step(l);
        if (l->code.has_failed || l->image->probes.sites.count > MOST_PROBES)
            return;
        if (!l->targets.count)
            break;
    }
    if (l->is_reachable && is_probed)
        lower_probe(l, SITE_FUNCTION_RETURN, AT_LEAVING);
    if (l->is_reachable)
        lower_return(l);
    lower_shared_exits(l);
}

struct survey {
    bool has_loop;
    bool has_tight_loop; /* an innermost one with no call, which repays saving more registers */
};

/* Also makes the labels of backward shortcuts. */
static struct survey survey_blocks(struct lowering *l)
{
    struct survey survey = {0};
    uint32_t calling_loop = NO_BLOCK;
    for (uint32_t i = 0; i < l->graph.block_count; i++) {
        const struct basic_block *block = &l->graph.blocks[i];
        if (block->loop == NO_BLOCK)
            continue;
        survey.has_loop = true;
        if (opcode_is_call(block->last->instruction.opcode))
            calling_loop = block->loop;
        survey.has_tight_loop |= block[1].loop != block->loop && calling_loop != block->loop &&
                                 !l->graph.blocks[block->loop].holds_loop;
        const struct flow_edge *edge = block->edges;
        if (block->edge_count && edge->kind == EDGE_THREADED && edge->to <= i &&
            !l->joins[edge->to])
            l->joins[edge->to] = label_new(&l->code);
    }
    return survey;
}

static uint32_t most_operands(const struct function *function)
{
    return function->module->wasm->functions[function->index].max_height +
           function->signature->result_count + 1;
}

/* At 8 bytes a slot or more, a frame is as large as vm/runtime/stack.h asks. */
static void open_frame(struct lowering *l, bool has_tight_loop, unsigned slot_size)
{
    uint32_t fixed = register_bit(INSTANCE_REGISTER) | register_bit(MEMORY_REGISTER) |
                     (l->branch_counts ? register_bit(BRANCH_COUNTS_REGISTER) : 0) |
                     (l->is_in_frame ? register_bit(GUEST_FRAME_REGISTER) : 0);
    l->saved = has_tight_loop ? CALLEE_SAVED_SET : fixed;
    l->pool = CALLER_SAVED_SET | (l->saved & ~fixed);
    if (l->is_in_frame) {
        l->first_slot = at_offset(GUEST_FRAME_REGISTER, offsetof(struct frame, slots));
        l->slot_stride = sizeof(union slot);
        return asm_open_frame(&l->code, l->saved, 0);
    }
    /* Downwards, so that the first locals have the shortest addresses. */
    l->first_slot =
        at_offset(FRAME_POINTER, -(int64_t)(__builtin_popcount(l->saved) * WORD_BYTES + slot_size));
    l->slot_stride = -(int32_t)slot_size;
    asm_open_frame(&l->code, l->saved, (l->local_count + most_operands(l->function)) * slot_size);
}

/* False without memory. */
static bool prepare(struct lowering *l)
{
    struct function *function = l->function;
    if (!assembly_open(&l->code,
                       (size_t)function_body_bytes(function) * LIKELY_CODE_PER_BODY_BYTE) ||
        !flow_graph_build(l->wasm, function->index, &l->graph))
        return false;
    l->step = l->graph.steps;
    if (l->recipe->needs & TAPVM_NEEDS_COUNTS && !(l->chains = function_chains(function)))
        return false;
    if (l->recipe->counts_branches && !measuring_prepare(l))
        return false;
    if (!(l->recipe->needs & TAPVM_NEEDS_SITES))
        find_shortcuts(&l->graph);
    else if (!(l->step_needs = site_needs_of_steps(function, l->step, l->graph.step_count, false)))
        return false;
    l->local_types = function_local_types(function);
    l->stack = calloc(most_operands(function), sizeof(*l->stack));
    l->register_of = calloc(l->local_count + 1, sizeof(*l->register_of));
    l->local_uses = calloc(l->local_count + 1, sizeof(*l->local_uses));
    l->joins = calloc(l->graph.block_count + 1, sizeof(*l->joins));
    l->catchers = calloc(l->graph.handlers.tries.count + 1, sizeof(*l->catchers));
    return l->local_types && l->stack && l->register_of && l->local_uses && l->joins &&
           l->catchers && ARRAY_PUSH(&l->image->functions, function->index) &&
           ARRAY_PUSH(&l->targets, (struct target){.signature = function->signature});
}

static void release(struct lowering *l)
{
    assembly_close(&l->code);
    flow_graph_free(&l->graph);
    free(l->step_needs);
    free(l->stack);
    free(l->register_of);
    free(l->local_uses);
    free(l->joins);
    free(l->catchers);
    free(l->targets.items);
}

/* The table lives as long as the code, and is the larger of the two. */
static void trim_sites(struct image *image)
{
    void *items = reallocarray(image->sites.items, image->sites.count, sizeof(struct native_site));
    if (!items)
        return;
    image->sites.items = items;
    image->sites.capacity = image->sites.count;
}

static const struct compile_failure *lower_function(struct lowering *l, unsigned slot_size,
                                                    tapvm_compilation *report)
{
    uint64_t start_ns = now_ns();
    if (!prepare(l))
        return &failure_out_of_memory;
    uint64_t read_ns = now_ns();
    struct survey survey = survey_blocks(l);
    mark_site(l, 0);
    open_frame(l, survey.has_tight_loop, slot_size);
    lower_prologue(l, survey.has_loop);
    lower_body(l);
    if (l->code.is_too_large)
        return &failure_function_too_large;
    if (l->image->probes.sites.count > MOST_PROBES)
        return &failure_too_many_probes;
    if (l->code.has_failed || !assembly_link(&l->code, l->image))
        return &failure_out_of_memory;
    trim_sites(l->image);
    report->dispatched_calls = l->call_count;
    report->ir_size_before = report->ir_size_after = l->graph.step_count;
    report->front_ns += read_ns - start_ns;
    report->back_ns += now_ns() - read_ns;
    return NULL;
}

const struct compile_failure *baseline_compile(const struct recipe *recipe, struct image *image,
                                               tapvm_compilation *report)
{
    struct function *function = recipe->function;
    const struct wasm_module *wasm = function->module->wasm;
    if (instance_counter_offset(wasm, wasm->counter_count) > INT32_MAX)
        return &failure_function_too_large;
    /* Few functions hold a vector, and many instructions can bring one. Those start again. */
    for (unsigned slot_size = WORD_BYTES;; slot_size = VECTOR_BYTES) {
        struct lowering l = {.recipe = recipe,
                             .function = function,
                             .wasm = wasm,
                             .image = image,
                             .is_reachable = true,
                             .local_count = function_local_count(function),
                             .is_in_frame = needs_frame(recipe->needs)};
        const struct compile_failure *failure = lower_function(&l, slot_size, report);
        release(&l);
        if (failure || !l.has_vector || l.is_in_frame || slot_size == VECTOR_BYTES)
            return failure;
        image_free(image);
        *image = (struct image){0};
    }
}
