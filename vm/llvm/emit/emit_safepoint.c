/*
 * Emits the places where compiled code meets the runtime: its polls, its probes, and where a
 * running frame enters a loop (on-stack replacement, OSR) or leaves (deoptimisation).
 *
 * vm/tiering/safepoint.c has the protocol.
 */
#include <sys/param.h>

#include "vm/llvm/emit/emitter.h"
#include "vm/runtime/stack.h"

/* What LLVM spends on the blocks of a safepoint, in moves. */
#define MOVES_PER_LOOP 50
#define MOVES_PER_CALL 20

static LLVMValueRef load_trigger(const struct emitter *e, size_t offset)
{
    LLVMValueRef trigger = load_field(e, e->i64, e->instance, offset);
    llvm.SetVolatile(trigger, true);
    return trigger;
}

static LLVMValueRef frame_pointer(const struct emitter *e)
{
    return call_intrinsic(e, "llvm.frameaddress", e->pointer, 1,
                          (LLVMValueRef[]){constant_i32(e, 0)}, 1);
}

static LLVMValueRef is_past_watermark(const struct emitter *e)
{
    return test_integers(e, LLVMIntUGE, convert(e, LLVMPtrToInt, frame_pointer(e), e->i64),
                         load_trigger(e, offsetof(tapvm_instance, watermark)));
}

static LLVMValueRef call_poll(const struct emitter *e)
{
    LLVMValueRef call = call_helper(e, HELPER_POLL, NULL, 0);
    /* Or a loop would keep its values out of the registers that a call destroys. */
    llvm.SetInstructionCallConv(call, LLVMPreserveAllCallConv);
    return call;
}

static bool is_carried(const struct emitter *e, const struct scope *scope, uint32_t local)
{
    return e->storage != IN_REGISTERS ||
           is_live_out(&scope->liveness, flow_block_number(&scope->graph, scope->step), local);
}

/* The runtime has cleared their slots, so a narrow value needs no widening. */
static void store_locals(const struct emitter *e, const struct scope *scope, LLVMValueRef frame)
{
    for (uint32_t i = 0; i < scope->local_count; i++)
        if (is_carried(e, scope, i))
            llvm.BuildStore(e->builder, read_local(e, scope, i), slot_address(e, frame, i));
}

static void load_locals(const struct emitter *e, LLVMValueRef frame)
{
    const struct scope *scope = e->scope;
    for (uint32_t i = 0; i < scope->local_count; i++)
        if (is_carried(e, scope, i))
            write_local(
                e, i, load_field(e, e->types[scope->local_types[i]], slot_address(e, frame, i), 0));
}

/* The frames lie one after another, outermost first, as the interpreter would have made them. */
static void store_frames(struct emitter *e, LLVMValueRef outermost)
{
    for (struct scope *scope = e->scope; scope; scope = scope->outer) {
        size_t offset = 0;
        for (const struct scope *outer = scope->outer; outer; outer = outer->outer)
            offset += outer->function->frame_bytes;
        LLVMValueRef frame = field_address(e, outermost, offset);
        if (e->storage == IN_REGISTERS)
            store_locals(e, scope, frame);
        for (uint32_t i = 0; i < scope->height; i++)
            store_slot(e, slot_address(e, frame, scope->local_count + i),
                       read_operand(e, scope, i));
    }
}

/* Locals in memory are the same at every site, so one block stores them for all. */
static void branch_to_leave(struct emitter *e, LLVMValueRef frame)
{
    bool is_new = !e->leave;
    if (is_new) {
        e->leave = new_block(e);
        e->leaving_frame = llvm.BuildAlloca(e->prologue, e->pointer, "");
    }
    llvm.BuildStore(e->builder, frame, e->leaving_frame);
    llvm.BuildBr(e->builder, e->leave);
    if (!is_new)
        return;
    llvm.PositionBuilderAtEnd(e->builder, e->leave);
    if (e->storage == IN_ALLOCAS)
        store_locals(e, e->scope, load_field(e, e->pointer, e->leaving_frame, 0));
    emit_tail_call(e, HELPER_RESUME);
}

/* Continues in `stay` if the runtime gave no frames. */
static void leave_if_given(struct emitter *e, LLVMValueRef frames, LLVMBasicBlockRef stay)
{
    LLVMBasicBlockRef leave = new_block(e);
    llvm.BuildCondBr(e->builder, test_integers(e, LLVMIntEQ, frames, llvm.ConstNull(e->pointer)),
                     stay, leave);
    llvm.PositionBuilderAtEnd(e->builder, leave);
    if (e->storage != IN_FRAME)
        store_frames(e, frames);
    branch_to_leave(e, frames);
    llvm.PositionBuilderAtEnd(e->builder, stay);
}

/* A frame leaves with the locals that are live at the current step. */
void emit_poll(struct emitter *e, enum position_kind kind, const struct wasm_step *place,
               LLVMBasicBlockRef stay)
{
    const struct wasm_step *step = e->scope->step;
    e->scope->step = place;
    begin_site(e, kind);
    e->scope->step = step;
    e->unit->moves_left -= kind == AT_LOOP ? MOVES_PER_LOOP : MOVES_PER_CALL;
    LLVMValueRef answer = call_poll(e);
    if (kind == AT_CALL)
        catch_if_told(e, answer);
    leave_if_given(e, answer, stay);
}

static void poll_if(struct emitter *e, LLVMValueRef condition, enum position_kind kind,
                    const struct wasm_step *place)
{
    emit_poll(e, kind, place, branch_if_rarely(e, condition));
}

static LLVMValueRef entering_frame(const struct emitter *e)
{
    return load_field(e, e->pointer, e->instance, offsetof(tapvm_instance, entering_frame));
}

static void add_loop_entry(struct emitter *e, LLVMBasicBlockRef head)
{
    struct scope *scope = e->scope;
    uint32_t offset = scope->step->instruction.offset;
    e->has_failed |= !ARRAY_PUSH(&e->image->entry_loops, offset);
    LLVMBasicBlockRef entry = new_block(e);
    llvm.PositionBuilderAtEnd(e->builder, entry);
    if (e->storage == IN_REGISTERS)
        load_locals(e, entering_frame(e));
    for (uint32_t i = 0; e->storage != IN_FRAME && i < scope->height; i++) {
        tapvm_type type = scope->stack[i].type;
        LLVMValueRef slot = slot_address(e, entering_frame(e), scope->local_count + i);
        write_operand(e, i, type, load_field(e, e->types[type], slot, 0));
    }
    llvm.BuildBr(e->builder, head);
    e->has_failed |= !ARRAY_PUSH(&e->entries, entry);
    llvm.PositionBuilderAtEnd(e->builder, head);
}

/*
 * An OSR entry hides what a loop's variables start from, which costs numeric code up to 15%. One at
 * an inner loop also makes the loops around it irreducible. So both have to be asked for.
 */
static bool has_osr_entry(const struct emitter *e)
{
    if (e->scope->outer)
        return false;
    bool is_asked = e->recipe->is_precompiled; /* it cannot be asked later */
    for (size_t i = 0; i < MOST_ASKED_LOOPS; i++)
        is_asked |= e->recipe->asked_loops[i] == e->scope->step->instruction.offset;
    bool enters_outermost = e->recipe->asked_count;
    bool is_outermost = flow_block(&e->scope->graph, e->scope->step)->loop == NO_BLOCK;
    return is_asked || (enters_outermost && is_outermost) || e->storage != IN_REGISTERS;
}

void emit_loop_safepoint(struct emitter *e)
{
    const struct scope *scope = e->scope;
    if (has_osr_entry(e))
        add_loop_entry(e, llvm.GetInsertBlock(e->builder));
    poll_if(e, is_past_watermark(e), AT_LOOP, scope->step);
}

void emit_shortcut_safepoint(struct emitter *e, const struct target *loop)
{
    drop_values(e, e->scope->height - loop->height);
    poll_if(e, is_past_watermark(e), AT_LOOP, loop->opener);
}

void emit_safepoint_after_call(struct emitter *e)
{
    if (e->storage == IN_FRAME)
        settle_values(e);
    poll_if(e, is_past_watermark(e), AT_CALL, e->scope->step);
}

/* Returns the index of the new site. */
static size_t add_probed_site(struct emitter *e, enum site_event event)
{
    struct scope *scope = e->scope;
    struct site_table *table = &e->image->probes;
    for (; scope->described < scope->height; scope->described++)
        e->has_failed |=
            !site_table_describe(table, scope->described, scope->stack[scope->described].type);
    e->has_failed |=
        !site_table_add(table, event, wasm_step_describe(e->wasm, scope->step), scope->height);
    return table->sites.count - 1;
}

/* Returns the frames to leave to, or NULL. */
static LLVMValueRef fire(struct emitter *e, enum site_event event, enum position_kind kind)
{
    settle_values(e);
    LLVMValueRef index = constant_i32(e, add_probed_site(e, event));
    begin_site(e, kind);
    return call_helper(e, HELPER_FIRE, &index, 1);
}

void emit_probe(struct emitter *e, enum site_event event, enum position_kind kind)
{
    LLVMValueRef frames = fire(e, event, kind);
    LLVMBasicBlockRef stay = new_block(e);
    llvm.MoveBasicBlockAfter(stay, llvm.GetInsertBlock(e->builder));
    leave_if_given(e, frames, stay);
}

void emit_entry_probe(struct emitter *e)
{
    LLVMValueRef frames = fire(e, SITE_FUNCTION_ENTER, AT_BEGUN);
    LLVMBasicBlockRef usual =
        branch_if_rarely(e, test_integers(e, LLVMIntNE, frames, llvm.ConstNull(e->pointer)));
    emit_tail_call(e, HELPER_RESUME);
    llvm.PositionBuilderAtEnd(e->builder, usual);
}

void emit_return_probe(struct emitter *e)
{
    struct scope *scope = e->scope;
    for (uint32_t i = 0; e->storage != IN_FRAME && i < scope->height; i++)
        store_slot(e, slot_address(e, e->frame, scope->local_count + i), read_operand(e, scope, i));
    fire(e, SITE_FUNCTION_RETURN, AT_LEAVING);
}

static void emit_loop_entries(struct emitter *e)
{
    LLVMValueRef address = field_address(e, e->instance, offsetof(tapvm_instance, entering_loop));
    LLVMValueRef loop = load_field(e, e->i32, address, 0);
    LLVMBasicBlockRef usual =
        branch_if_rarely(e, test_integers(e, LLVMIntNE, loop, constant_i32(e, 0)));
    loop = load_field(e, e->i32, address, 0);
    llvm.BuildStore(e->builder, constant_i32(e, 0), address);
    if (e->storage == IN_ALLOCAS)
        load_locals(e, entering_frame(e));
    LLVMValueRef choice =
        llvm.BuildSwitch(e->builder, loop, e->entries.items[0], (unsigned)e->entries.count);
    for (size_t i = 1; i < e->entries.count; i++)
        llvm.AddCase(choice, constant_i32(e, e->image->entry_loops.items[i]), e->entries.items[i]);
    llvm.PositionBuilderAtEnd(e->builder, usual);
}

/* See stack.h. The store keeps LLVM from removing the padding. */
static void pad_frame(const struct emitter *e)
{
    size_t bytes = howmany(e->calling_frame_bytes, STACK_BYTES_PER_NATIVE_BYTE);
    if (bytes <= SMALLEST_CALLING_FRAME_BYTES)
        return;
    LLVMTypeRef type =
        llvm.ArrayType2(e->i64, howmany(bytes - SMALLEST_CALLING_FRAME_BYTES, 16) * 2);
    LLVMValueRef padding = llvm.BuildAlloca(e->prologue, type, "");
    llvm.SetVolatile(llvm.BuildStore(e->builder, constant_i64(e, 0), padding), true);
}

static void emit_stack_check(struct emitter *e)
{
    LLVMMetadataRef name =
        llvm.MDStringInContext2(e->context, LLVM_STACK_POINTER, strlen(LLVM_STACK_POINTER));
    LLVMValueRef pointer =
        llvm.MetadataAsValue(e->context, llvm.MDNodeInContext2(e->context, &name, 1));
    LLVMValueRef is_below = test_integers(
        e, LLVMIntULT, call_intrinsic(e, "llvm.read_register", e->i64, 1, &pointer, 1),
        load_trigger(e, offsetof(tapvm_instance, stack_limit)));

    LLVMBasicBlockRef usual = branch_if_rarely(e, is_below);
    pad_frame(e);
    emit_tail_call(e, HELPER_CALL_SLOWLY);
    llvm.PositionBuilderAtEnd(e->builder, usual);
}

void emit_entry_checks(struct emitter *e)
{
    /* A fault or a sample must find the frame pointer set, so LLVM may not delay the prologue. */
    llvm_empty_assembly(e->context, e->builder, frame_pointer(e));
    if (e->entries.count)
        emit_loop_entries(e);
    /* A leaf cannot recurse. Code in a frame was checked by the interpreter. */
    if (!needs_frame(e->recipe->needs) && e->unit->dispatched_calls)
        emit_stack_check(e);
}
