/* Emits one function: its frame of LLVM declarations, and the walk over its steps. */
#include <stdlib.h>

#include "vm/llvm/emit/emitter.h"

/*
 * Past these, locals stay in memory. Go puts a whole function in one loop around a br_table, and
 * with every local a phi there, LLVM takes minutes and makes code ten times slower.
 */
#define MOST_PROMOTED_LOCALS 1024
#define MOST_PROMOTED_BYTES 65536
#define MOST_LOOP_WEIGHT 20000
/* Several of LLVM's passes take the square of a block's length. */
#define MOST_STEPS_IN_BLOCK 1000

static void close_scope(struct scope *scope)
{
    flow_graph_free(&scope->graph);
    free(scope->step_needs);
    free((void *)scope->joins);
    free((void *)scope->locals);
    free(scope->stack);
    free(scope->targets.items);
    free(scope->liveness.live_out);
}

static bool note_function(struct image *image, uint32_t index)
{
    for (size_t i = 0; i < image->functions.count; i++)
        if (image->functions.items[i] == index)
            return true;
    return ARRAY_PUSH(&image->functions, index);
}

/* The scope must be closed whether or not this succeeds. */
static bool open_scope(struct emitter *e, struct scope *scope, struct function *function)
{
    const struct wasm_function *body = &e->wasm->functions[function->index];
    scope->function = function;
    scope->local_count = body->local_count;
    scope->local_types = function_local_types(function);
    scope->locals = calloc(body->local_count + 1, sizeof(LLVMValueRef));
    scope->stack =
        calloc(body->max_height + function->signature->result_count + 1, sizeof(*scope->stack));
    bool has_graph = flow_graph_build(e->wasm, function->index, &scope->graph);
    scope->step = scope->graph.steps;
    if (!has_graph || !scope->local_types || !scope->locals || !scope->stack ||
        !note_function(e->image, function->index) ||
        !ARRAY_PUSH(&scope->targets, (struct target){.signature = function->signature}))
        return false;
    if (e->recipe->needs & TAPVM_NEEDS_COUNTS) {
        scope->chains = function_chains(function);
        if (!scope->chains)
            return false;
    }
    if (e->recipe->needs & TAPVM_NEEDS_SITES) {
        scope->step_needs =
            site_needs_of_steps(function, scope->graph.steps, scope->graph.step_count, false);
        return scope->step_needs;
    }
    find_shortcuts(&scope->graph);
    if (e->storage != IN_REGISTERS)
        return true;
    scope->busiest = busiest_branch(scope);
    scope->joins = calloc(scope->graph.block_count + 1, sizeof(LLVMBasicBlockRef));
    return scope->joins && liveness_find(&scope->graph, body->local_count, &scope->liveness);
}

/* So that a sample falls on it. Accesses and calls make sites of their own. */
static bool wants_sampled_site(enum opcode opcode)
{
    switch (opcode) {
    case OP_NOP:
    case OP_BLOCK:
    case OP_END:
    case OP_DROP:
    case OP_LOCAL_GET ... OP_LOCAL_TEE:
    case OP_I32_CONST ... OP_F64_CONST:
    case OP_I32_WRAP_I64:
    case OP_I64_EXTEND_I32_U:
        return false; /* these make little or no machine code */
    default:
        return !opcode_effects[opcode].access_bytes && !opcode_is_call(opcode);
    }
}

void emit_step(struct emitter *e)
{
    const struct scope *scope = e->scope;
    enum opcode opcode = scope->step->instruction.opcode;
    unsigned needs = e->is_reachable && scope->step_needs
                         ? scope->step_needs[scope->step - scope->graph.steps]
                         : 0;
    struct step_events events = step_events_for(opcode, needs);
    if (needs)
        emit_probe(e, events.enter, AT_ENTERED);
    if (events.returns_before)
        emit_probe(e, SITE_RETURN, AT_RETURNED);
    if (wants_sampled_site(opcode))
        begin_site(e, 0);
    if (opcode_is_control(opcode))
        emit_control(e);
    else if (opcode_is_call(opcode))
        emit_call(e);
    else if (opcode_is_atomic(opcode))
        emit_atomic(e);
    else
        emit_value(e);
    if (events.returns_after)
        emit_probe(e, SITE_RETURN, events.after);
}

/* With a branch that is never taken, since LLVM would join the halves of any other cut. */
static void cut_block(struct emitter *e)
{
    LLVMValueRef store = load_field(e, e->pointer, e->instance, offsetof(tapvm_instance, store));
    llvm.SetVolatile(store, true);
    trap_if(e, test_integers(e, LLVMIntEQ, store, llvm.ConstNull(e->pointer)), TRAP_UNREACHABLE);
}

/* Ends at the function's last step, with its results on top of its stack if that is reachable. */
static void emit_steps(struct emitter *e)
{
    struct scope *scope = e->scope;
    for (uint32_t length = 0; !e->has_failed; scope->step++) {
        if (!e->is_reachable)
            scope->step = wasm_skip_unreachable(scope->step);
        length = scope->step->ends_block ? 0 : length + 1;
        if (e->is_reachable && length && length % MOST_STEPS_IN_BLOCK == 0)
            cut_block(e);
        emit_step(e);
        e->has_failed |= e->unit->moves_left < 0 || e->image->probes.sites.count > MOST_PROBES;
        if (!scope->targets.count)
            return;
    }
}

static void start_locals(struct emitter *e, const LLVMValueRef *arguments)
{
    const struct scope *scope = e->scope;
    for (uint32_t i = 0; i < scope->local_count; i++)
        write_local(e, i,
                    i < scope->function->signature->parameter_count
                        ? arguments[i]
                        : llvm.ConstNull(e->types[scope->local_types[i]]));
}

void emit_inlined(struct emitter *e, struct function *callee, const LLVMValueRef *arguments)
{
    struct scope *outer = e->scope;
    struct scope scope = {
        .outer = outer, .call_site = begin_site(e, AT_CALL), .depth = outer->depth + 1};
    e->has_failed |= !open_scope(e, &scope, callee);
    e->inlined_bytes += function_body_bytes(callee);
    e->unit->inlined_calls++;
    if (!e->has_failed) {
        e->scope = &scope;
        begin_site(e, 0);
        start_locals(e, arguments);
        emit_steps(e);
        e->scope = outer;
    }
    const tapvm_signature *signature = callee->signature;
    for (uint32_t i = 0; !e->has_failed && e->is_reachable && i < signature->result_count; i++)
        push_value(e, signature->results[i],
                   read_operand(e, &scope, scope.height - signature->result_count + i));
    begin_site(e, 0);
    close_scope(&scope);
}

static void take_arguments(struct emitter *e)
{
    const tapvm_signature *signature = e->scope->function->signature;
    LLVMValueRef arguments[signature->parameter_count + 1];
    struct register_use use = {0};
    for (uint32_t i = 0; i < signature->parameter_count; i++)
        arguments[i] = e->frame ? load_field(e, e->types[signature->parameters[i]],
                                             slot_address(e, e->frame, i), 0)
                                : next_argument(e, &use, i);
    start_locals(e, arguments);
}

static void emit_body(struct emitter *e)
{
    LLVMBasicBlockRef prologue = new_block(e);
    LLVMBasicBlockRef body = new_block(e);
    llvm.PositionBuilderAtEnd(e->prologue, prologue);
    llvm.PositionBuilderAtEnd(e->builder, prologue);
    begin_site(e, 0);
    LLVMMetadataRef start = llvm.GetCurrentDebugLocation2(e->builder);
    size_t callable_offset =
        offsetof(tapvm_instance, callables) + e->scope->function->index * sizeof(tapvm_callable);
    /* Through an integer, or the instance would be recomputed into every address. */
    LLVMValueRef callable =
        llvm.BuildCast(e->builder, LLVMPtrToInt, llvm.GetParam(e->function, 0), e->i64, "");
    callable = llvm.BuildBinOp(e->builder, LLVMSub, callable, constant_i64(e, callable_offset), "");
    e->instance = llvm.BuildCast(e->builder, LLVMIntToPtr, callable, e->pointer, "");

    llvm.PositionBuilderAtEnd(e->builder, body);
    if (needs_frame(e->recipe->needs))
        instance_constant(e, &e->frame, offsetof(tapvm_instance, entering_frame));
    bool is_probed = e->recipe->needs & TAPVM_NEEDS_ENTER;
    if (is_probed)
        emit_entry_probe(e);
    if (e->storage != IN_FRAME)
        take_arguments(e);
    emit_steps(e);
    if (e->has_failed)
        return;
    if (e->is_reachable && is_probed)
        emit_return_probe(e);
    if (e->is_reachable)
        emit_native_return(e);

    /* Last, because only now is it known whether it calls, and where it can be entered. */
    LLVMBasicBlockRef checks = new_block(e);
    llvm.MoveBasicBlockAfter(checks, prologue);
    llvm.PositionBuilderAtEnd(e->builder, checks);
    llvm.SetCurrentDebugLocation2(e->builder, start);
    emit_entry_checks(e);
    llvm.BuildBr(e->builder, body);
    llvm.BuildBr(e->prologue, checks);
}

static void add_attribute(const struct emitter *e, const char *key, const char *value)
{
    llvm.AddAttributeAtIndex(e->function, LLVMAttributeFunctionIndex,
                             llvm.CreateStringAttribute(e->context, key, (unsigned)strlen(key),
                                                        value, (unsigned)strlen(value)));
}

static void add_module_flag(const struct emitter *e, const char *key, uint32_t value)
{
    llvm.AddModuleFlag(e->unit->module, LLVMModuleFlagBehaviorWarning, key, strlen(key),
                       llvm.ValueAsMetadata(constant_i32(e, value)));
}

/* The least debug information that gets a line table made. */
static void declare_lines(struct emitter *e)
{
    add_module_flag(e, "Debug Info Version", 3);
    add_module_flag(e, "Dwarf Version", 4);
    LLVMDIBuilderRef builder = llvm.CreateDIBuilder(e->unit->module);
    LLVMMetadataRef file = llvm.DIBuilderCreateFile(builder, "sites", strlen("sites"), "", 0);
    llvm.DIBuilderCreateCompileUnit(builder, LLVMDWARFSourceLanguageC, file, "", 0, false, "", 0, 0,
                                    "", 0, LLVMDWARFEmissionLineTablesOnly, 0, false, false, "", 0,
                                    "", 0);
    LLVMMetadataRef type =
        llvm.DIBuilderCreateSubroutineType(builder, file, NULL, 0, LLVMDIFlagZero);
    e->unit->scope = llvm.DIBuilderCreateFunction(builder, file, "f", 1, "", 0, file, 1, type,
                                                  false, true, 1, LLVMDIFlagZero, false);
    llvm.SetSubprogram(e->function, e->unit->scope);
    llvm.DIBuilderFinalize(builder);
    llvm.DisposeDIBuilder(builder);
}

static void declare_function(struct emitter *e)
{
    e->flag = llvm.IntTypeInContext(e->context, 1);
    e->byte = llvm.IntTypeInContext(e->context, 8);
    e->i32 = e->types[TAPVM_I32] = llvm.IntTypeInContext(e->context, 32);
    e->i64 = e->types[TAPVM_I64] = llvm.IntTypeInContext(e->context, 64);
    for (tapvm_type reference = TAPVM_FUNCREF; reference < TYPE_COUNT; reference++)
        e->types[reference] = e->i64;
    e->types[TAPVM_F32] = llvm.FloatTypeInContext(e->context);
    e->types[TAPVM_F64] = llvm.DoubleTypeInContext(e->context);
    e->types[TAPVM_V128] = llvm.VectorType(e->i64, 2);
    e->pointer = llvm.PointerTypeInContext(e->context, 0);
    e->nothing = llvm.VoidTypeInContext(e->context);

    e->function_type = own_function_type(e);
    e->function = e->unit->function = llvm.AddFunction(e->unit->module, "f", e->function_type);
    llvm.SetLinkage(e->function, LLVMInternalLinkage); /* a call to it then needs no relocation */
    llvm.AddAttributeAtIndex(e->function, LLVMAttributeFunctionIndex,
                             named_attribute(e, "nounwind"));
    add_attribute(e, "frame-pointer", "all");
    add_attribute(e, "warn-stack-size", TEXT_OF(MOST_NATIVE_FRAME_BYTES));
    /* The poll stub saves only the low halves of vector registers: see vectorising.c. */
    add_attribute(e, "prefer-vector-width", "128");
    add_attribute(e, "min-legal-vector-width", "0");
    declare_lines(e);
}

static enum storage choose_storage(const struct recipe *recipe)
{
    const struct function *function = recipe->function;
    if (needs_values_in_frame(recipe->needs))
        return IN_FRAME;
    bool is_giant =
        function_body_bytes(function) > MOST_PROMOTED_BYTES ||
        function->module->wasm->functions[function->index].local_count > MOST_PROMOTED_LOCALS;
    return is_giant ? IN_ALLOCAS : IN_REGISTERS;
}

bool emit_function(const struct recipe *recipe, struct ir_unit *unit, struct image *image)
{
    struct scope scope = {0};
    struct emitter e = {.recipe = recipe,
                        .wasm = recipe->function->module->wasm,
                        .unit = unit,
                        .image = image,
                        .storage = choose_storage(recipe),
                        .scope = &scope,
                        .is_reachable = true,
                        .context = unit->context,
                        .builder = llvm.CreateBuilderInContext(unit->context),
                        .prologue = llvm.CreateBuilderInContext(unit->context)};
    declare_function(&e);
    e.has_failed = !open_scope(&e, &scope, recipe->function);
    e.dispatches = calloc(scope.graph.handlers.tries.count + 1, sizeof(*e.dispatches));
    e.has_failed |= !e.dispatches;
    if (e.storage == IN_REGISTERS && scope.liveness.loop_weight > MOST_LOOP_WEIGHT)
        e.storage = IN_ALLOCAS;
    unit->has_profile = recipe->function->native.branch_counts;
    unit->is_promotable = e.storage == IN_REGISTERS;
    if (!e.has_failed)
        emit_body(&e);
    if (!e.has_failed)
        place_counters(&e);
    close_scope(&scope);
    free(e.raises.items);
    free((void *)e.entries.items);
    free(e.dispatches);
    llvm.DisposeBuilder(e.builder);
    llvm.DisposeBuilder(e.prologue);
    return !e.has_failed;
}
