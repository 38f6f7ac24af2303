/* Drives LLVM from a recipe to an image. */
#include "vm/llvm/pipeline.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>

#include "probes/base/clock.h"
#include "vm/arch/cpu.h"
#include "vm/baseline/baseline.h"
#include "vm/llvm/access_marks.h"
#include "vm/llvm/emit/fences.h"
#include "vm/llvm/object.h"
#include "vm/llvm/twin.h"
#include "vm/llvm/vectorising.h"

/* See docs/limits.md. */
#define FREE_MOVES 200000
#define MOVES_PER_BYTE 16
#define MOST_MOVES 2000000

/* LLVM recurses on deep expressions. Untouched pages cost nothing. */
#define THREAD_STACK_BYTES ((size_t)256 << 20)

/*
 * A guest's own compiler has done the heavy work. What is left is to undo the stack machine and to
 * tidy up after inlining. InstCombine is left out: it merges volatile loads across branches.
 */
#define PROMOTING_PASSES "mem2reg,early-cse<memssa>,simplifycfg,instsimplify,adce"
#define GIANT_PASSES "early-cse,simplifycfg"
/* Any loop but the copy of an affine one has a volatile poll, and is passed over at once. */
#define VECTORISING_PASSES "loop-vectorize<interleave-forced-only>,early-cse,simplifycfg"

/* Those copies gain a tenth from strength reduction, whose time explodes past these. */
#define REDUCING_PASSES VECTORISING_PASSES ",loop(loop-reduce)"
#define MOST_REDUCED_LOOPS 32
#define MOST_REDUCED_PHIS 128

/* For the Ext-TSP layout of blocks, which gains 1.5% and takes the square of their number. */
#define MOST_BLOCKS_FOR_EXT_TSP 800

static uint32_t count_phis(LLVMValueRef function)
{
    uint32_t count = 0;
    for (LLVMBasicBlockRef block = llvm.GetFirstBasicBlock(function); block;
         block = llvm.GetNextBasicBlock(block))
        for (LLVMValueRef at = llvm.GetFirstInstruction(block);
             llvm.GetInstructionOpcode(at) == LLVMPHI; at = llvm.GetNextInstruction(at))
            count++;
    return count;
}

static uint32_t count_instructions(LLVMValueRef function)
{
    uint32_t count = 0;
    for (LLVMBasicBlockRef block = llvm.GetFirstBasicBlock(function); block;
         block = llvm.GetNextBasicBlock(block))
        for (LLVMValueRef at = llvm.GetFirstInstruction(block); at;
             at = llvm.GetNextInstruction(at))
            count++;
    return count;
}

static void fail(struct compilation *compilation, const char *reason, bool may_retry)
{
    compilation->failure = reason;
    compilation->may_retry = may_retry;
}

/* The one warning that is asked for is about the frame's size. LLVM would print any other. */
static void on_diagnostic(LLVMDiagnosticInfoRef info, void *compilation)
{
    LLVMDiagnosticSeverity severity = llvm.GetDiagInfoSeverity(info);
    if (severity == LLVMDSWarning)
        fail(compilation, "frame too large", false);
    else if (severity == LLVMDSError)
        fail(compilation, "compiler error", false);
}

static LLVMTargetMachineRef machine_for(struct toolchain *toolchain)
{
    if (!toolchain->machine)
        toolchain->machine = llvm_machine(toolchain->cpu);
    return toolchain->machine;
}

void toolchain_free(struct toolchain *toolchain)
{
    if (toolchain->machine)
        llvm.DisposeTargetMachine(toolchain->machine);
}

int compile_start_thread(pthread_t *thread, void *(*work)(void *), void *argument)
{
    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    pthread_attr_setsigmask_np(&attributes, &all);
    int failure = pthread_create(thread, &attributes, work, argument);
    pthread_attr_destroy(&attributes);
    return failure;
}

static LLVMModuleRef new_module(LLVMContextRef context, LLVMTargetMachineRef machine)
{
    LLVMModuleRef module = llvm.ModuleCreateWithNameInContext("guest", context);
    LLVMTargetDataRef layout = llvm.CreateTargetDataLayout(machine);
    llvm.SetModuleDataLayout(module, layout);
    llvm.DisposeTargetData(layout);
    llvm.SetTarget(module, LLVM_TRIPLE);
    return module;
}

static void open_context(struct compilation *compilation)
{
    struct ir_unit *unit = &compilation->unit;
    unit->context = llvm.ContextCreate();
    llvm.ContextSetDiscardValueNames(unit->context, true);
    llvm.ContextSetDiagnosticHandler(unit->context, on_diagnostic, compilation);
}

void compile_adopt(struct compilation *compilation, struct twin *twin)
{
    tapvm_compilation *report = compilation->report;
    report->inlined_calls = twin->inlined_calls;
    report->dispatched_calls = twin->dispatched_calls;
    report->ir_size_before = twin->ir_size_before;
    report->ir_size_after = twin->ir_size_after;
    compilation->image = twin->image;
    compilation->assembly = twin->assembly;
    free(twin);
}

void compile_read(struct toolchain *toolchain, struct compilation *compilation)
{
    const struct function *function = compilation->recipe.function;
    tapvm_compilation *report = compilation->report;
    report->body_bytes = function_body_bytes(function);
    const struct compile_failure *failure = recipe_check_limits(&compilation->recipe);
    if (!failure && compilation->lacks_memory)
        failure = &failure_out_of_memory;
    if (!failure && compilation->recipe.level == LEVEL_BASELINE)
        failure = baseline_compile(&compilation->recipe, &compilation->image, report);
    if (failure)
        return fail(compilation, failure->reason, failure->may_retry);
    if (compilation->recipe.level == LEVEL_BASELINE)
        return;
    /* The thread has inherited its mode, and LLVM folds some constants with the CPU. */
    float_mode_swap(STANDARD_FLOAT_MODE);
    uint64_t start_ns = now_ns();
    open_context(compilation);
    if (compilation->assembly)
        return;
    compilation->unit.module = new_module(compilation->unit.context, machine_for(toolchain));
    compilation->unit.moves_left =
        MIN(FREE_MOVES + MOVES_PER_BYTE * report->body_bytes, MOST_MOVES);
    struct recipe emitted = compilation->recipe;
    if (emitted.makes_twin)
        emitted.needs = TAPVM_NEEDS_COUNTS;
    bool is_emitted = emit_function(&emitted, &compilation->unit, &compilation->image);
    if (compilation->unit.moves_left < 0)
        return fail(compilation, "function too large", false);
    if (compilation->image.probes.sites.count > MOST_PROBES)
        return fail(compilation, "too many probes", true);
    if (!is_emitted)
        return fail(compilation, "out of memory", true);
    report->inlined_calls = compilation->unit.inlined_calls;
    report->dispatched_calls = compilation->unit.dispatched_calls;
    report->ir_size_after = report->ir_size_before = count_instructions(compilation->unit.function);
    report->front_ns = now_ns() - start_ns;
}

static void run_passes(struct compilation *compilation, LLVMTargetMachineRef machine,
                       const char *passes)
{
    LLVMPassBuilderOptionsRef options = llvm.CreatePassBuilderOptions();
    LLVMErrorRef error = llvm.RunPasses(compilation->unit.module, passes, machine, options);
    llvm.DisposePassBuilderOptions(options);
    if (error) {
        llvm.ConsumeError(error);
        fail(compilation, "compiler error", false);
    }
}

/* LLVM takes any count of entries as a sign that the branch weights were measured. */
static void ask_for_ext_tsp(const struct ir_unit *unit)
{
    static const char key[] = "function_entry_count";
    LLVMValueRef count = llvm.ConstInt(llvm.IntTypeInContext(unit->context, 64), 1000, false);
    LLVMMetadataRef parts[] = {llvm.MDStringInContext2(unit->context, key, strlen(key)),
                               llvm.ValueAsMetadata(count)};
    llvm.GlobalSetMetadata(unit->function,
                           llvm.GetMDKindIDInContext(unit->context, "prof", strlen("prof")),
                           llvm.MDNodeInContext2(unit->context, parts, COUNT_OF(parts)));
}

static void optimise(struct compilation *compilation, LLVMTargetMachineRef machine)
{
    const struct ir_unit *unit = &compilation->unit;
    run_passes(compilation, machine, unit->is_promotable ? PROMOTING_PASSES : GIANT_PASSES);
    fences_remove_needless(unit->function);
    if (unit->affine_loops) {
        vectorising_prepare(unit);
        bool is_small =
            unit->loops <= MOST_REDUCED_LOOPS && count_phis(unit->function) <= MOST_REDUCED_PHIS;
        run_passes(compilation, machine, is_small ? REDUCING_PASSES : VECTORISING_PASSES);
    }
    if (unit->has_profile && llvm.CountBasicBlocks(unit->function) <= MOST_BLOCKS_FOR_EXT_TSP)
        ask_for_ext_tsp(unit);
    compilation->report->ir_size_after = count_instructions(unit->function);
}

/* NULL after a failure. */
static LLVMMemoryBufferRef generate(struct compilation *compilation, LLVMTargetMachineRef machine,
                                    LLVMModuleRef module, LLVMCodeGenFileType type)
{
    char *message;
    LLVMMemoryBufferRef output;
    if (llvm.TargetMachineEmitToMemoryBuffer(machine, module, type, &message, &output)) {
        llvm.DisposeMessage(message);
        fail(compilation, "compiler error", false);
        return NULL;
    }
    if (!compilation->failure)
        return output;
    llvm.DisposeMemoryBuffer(output);
    return NULL;
}

static void generate_object(struct compilation *compilation, LLVMTargetMachineRef machine,
                            LLVMModuleRef module)
{
    LLVMMemoryBufferRef object = generate(compilation, machine, module, LLVMObjectFile);
    if (!object)
        return;
    if (!object_link(llvm.GetBufferStart(object), llvm.GetBufferSize(object), &compilation->image))
        fail(compilation, "cannot link", false);
    llvm.DisposeMemoryBuffer(object);
}

static void generate_twins(struct compilation *compilation, LLVMTargetMachineRef machine)
{
    /* So that an LLVM that dropped comments would fail here, and never count too little. */
    llvm.SetModuleInlineAsm2(compilation->unit.module, TWIN_COMMENT, strlen(TWIN_COMMENT));
    LLVMMemoryBufferRef text =
        generate(compilation, machine, compilation->unit.module, LLVMAssemblyFile);
    if (!text)
        return;
    compilation->assembly = twin_split(&compilation->image, compilation->recipe.needs,
                                       llvm.GetBufferStart(text), llvm.GetBufferSize(text));
    llvm.DisposeMemoryBuffer(text);
    if (!compilation->assembly)
        return fail(compilation, "compiler error", false);
    struct twin *twin = compilation->image.twin;
    twin->inlined_calls = compilation->report->inlined_calls;
    twin->dispatched_calls = compilation->report->dispatched_calls;
    twin->ir_size_before = compilation->report->ir_size_before;
    twin->ir_size_after = compilation->report->ir_size_after;
}

static void assemble(struct compilation *compilation, LLVMTargetMachineRef machine)
{
    LLVMModuleRef module = new_module(compilation->unit.context, machine);
    llvm.SetModuleInlineAsm2(module, compilation->assembly, strlen(compilation->assembly));
    generate_object(compilation, machine, module);
}

static void make_code(struct compilation *compilation, LLVMTargetMachineRef machine)
{
    if (!compilation->assembly) {
        access_marks_add(&compilation->unit);
        if (!compilation->recipe.makes_twin)
            return generate_object(compilation, machine, compilation->unit.module);
        generate_twins(compilation, machine);
    }
    if (compilation->assembly)
        assemble(compilation, machine);
}

void compile_finish(struct toolchain *toolchain, struct compilation *compilation)
{
    if (!compilation->unit.context)
        return;
    LLVMTargetMachineRef machine = machine_for(toolchain);
    uint64_t start_ns = now_ns();
    if (!compilation->failure && !compilation->assembly)
        optimise(compilation, machine);
    uint64_t optimised_ns = now_ns();
    if (!compilation->failure)
        make_code(compilation, machine);
    /* The context takes its modules with it. */
    llvm.ContextDispose(compilation->unit.context);
    compilation->report->front_ns += optimised_ns - start_ns;
    compilation->report->back_ns = now_ns() - optimised_ns;
}

void compilation_free(struct compilation *compilation)
{
    image_free(&compilation->image);
    free(compilation->assembly);
}
