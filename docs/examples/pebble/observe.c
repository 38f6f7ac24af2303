/*
 * All that joins Pebble to the instrument framework. A program is one unit, an instruction's offset
 * is its index, and the `engine`, the `unit` and the `stack` of the callbacks are all the VM.
 */
#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <tapvm/runtime.h>
#include <tapvm/tools.h>

#include "pebble.h"

#define TAPVM_TRAIT_NONE 0
#define CELL_BYTES sizeof(int64_t)

struct observed_function {
    tapvm_function *handle;
    unsigned needs;       /* as of the VM's last interruption */
    uint32_t *counters;   /* that of each instruction's block */
    _Atomic uint64_t job; /* that optimised it, or 0 */
};

/* The events that are open in one frame. Their `function` is NULL while they are not. */
struct observed_frame {
    tapvm_frame call, site;
    tapvm_instruction instruction;
};

/* Only the VM's thread writes to it, but for `cause`. */
struct observer {
    tapvm_instrumenter *instrumenter;
    tapvm_unit *unit;
    tapvm_counters *counters;
    tapvm_thread *thread;
    tapvm_reports *reports;
    uint32_t thread_id;
    bool is_watched;   /* some function has needs */
    const int64_t *sp; /* at the last step */
    tapvm_error *kill;
    struct observed_function functions[MAX_FUNCTIONS];
    struct observed_frame frames[MAX_DEPTH];

    pthread_mutex_t cause_lock;
    char cause[64]; /* of the last invalidation */
};

static void check(tapvm_error *error)
{
    if (!error)
        return;
    fprintf(stderr, "pebble: %s\n", tapvm_error_message(error));
    tapvm_error_free(error);
    exit(2);
}

static struct observed_function *observed(const struct vm *vm, const struct function *function)
{
    return &vm->observer->functions[function - vm->functions];
}

static uint32_t offset_of(const struct frame *frame)
{
    return (uint32_t)(frame->ip - frame->function->code);
}

static uint32_t depth_of(const struct vm *vm, const struct frame *frame)
{
    return (uint32_t)(frame - vm->frames) + 1;
}

static tapvm_value value_of(int64_t number)
{
    return (tapvm_value){.type = TAPVM_I64, .i64 = number};
}

/* 1. The code: what it is, and where it comes from. */

#define TYPES_0 ""
#define TYPES_1 "i64"
#define TYPES_2 "i64 i64"

static const tapvm_opcode opcodes[] = {
#define OPCODE(id, name, immediate, inputs, results, trait)                                        \
    {name, immediate, TYPES_##inputs, TYPES_##results, OP_##id, TAPVM_TRAIT_##trait},
#include "opcodes.def"
#undef OPCODE
};

static tapvm_instruction instruction_at(const struct vm *vm, const struct function *function,
                                        uint32_t offset)
{
    static const struct {
        uint32_t inputs, results;
    } effects[] = {
#define OPCODE(id, name, immediate, inputs, results, trait) {inputs, results},
#include "opcodes.def"
    };
    const struct instruction *at = &function->code[offset];
    tapvm_instruction instruction = {.opcode = &opcodes[at->opcode],
                                     .offset = offset,
                                     .input_count = effects[at->opcode].inputs,
                                     .result_count = effects[at->opcode].results,
                                     .immediate_count = opcodes[at->opcode].immediates[0] != '\0',
                                     .immediates = {(uint64_t)at->operand}};
    if (at->opcode == OP_CALL)
        instruction.input_count = vm->functions[at->operand].parameter_count;
    if (at->opcode == OP_HOST)
        instruction.input_count = host_functions[at->operand].parameter_count;
    return instruction;
}

static void describe(void *unit, uint32_t index, unsigned wanted, tapvm_function_info *info)
{
    const struct vm *vm = unit;
    info->has_body = true;
    info->language = "Pebble";
    if (wanted & TAPVM_WANT_NAME)
        info->name = strdup(vm->functions[index].name);
}

static tapvm_error *visit_code(void *unit, uint32_t index, tapvm_code_visitor *visit, void *data)
{
    const struct vm *vm = unit;
    const struct function *function = &vm->functions[index];
    for (uint32_t offset = 0; offset < function->length; offset++) {
        tapvm_instruction instruction = instruction_at(vm, function, offset);
        if (!visit(data, &instruction, observed(vm, function)->counters[offset]))
            break;
    }
    return NULL;
}

static tapvm_source locate(void *unit, uint32_t index, uint32_t offset)
{
    const struct vm *vm = unit;
    const struct function *function = &vm->functions[index];
    return (tapvm_source){vm->path, function->code[offset < function->length ? offset : 0].line, 0};
}

static void format_immediates(void *unit, uint32_t index, uint32_t offset, char *text, size_t size)
{
    const struct vm *vm = unit;
    if (offset >= vm->functions[index].length)
        return;
    const struct instruction *at = &vm->functions[index].code[offset];
    if (at->opcode == OP_CALL)
        snprintf(text, size, "%s", vm->functions[at->operand].name);
    else if (at->opcode == OP_HOST)
        snprintf(text, size, "%s", host_functions[at->operand].name);
    else if (opcodes[at->opcode].immediates[0])
        snprintf(text, size, "%" PRId64, at->operand);
}

/* A call ends its block, so that the instructions before it count even if it never returns. */
static bool ends_block(const struct instruction *at)
{
    return opcodes[at->opcode].traits & (TAPVM_TRAIT_BRANCH | TAPVM_TRAIT_CALL) || at[1].is_target;
}

/* Nothing jumps to an `enter`, so each function's first block runs once a call, as it must. */
static uint32_t number_blocks(struct vm *vm)
{
    uint32_t count = 0;
    for (struct function *function = vm->functions; function < vm->functions + vm->function_count;
         function++) {
        uint32_t *counters = calloc(function->length, sizeof *counters);
        observed(vm, function)->counters = counters;
        if (!counters)
            errx(2, "out of memory");
        for (uint32_t offset = 0; offset < function->length; offset++) {
            counters[offset] = count;
            count += ends_block(&function->code[offset]);
        }
    }
    return count;
}

/* 2. Compilation events. Superinstructions are no machine code, so these give no address. */

static void fire(const struct observed_function *function, tapvm_compilation event)
{
    event.function = function->handle;
    event.job = function->job;
    event.configuration = "plain";
    event.level = 1;
    tapvm_fire_compilation(&event, sizeof event);
}

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void observe_hot_function(struct vm *vm, struct function *function)
{
    struct observed_function *self = observed(vm, function);
    /* Superinstructions would skip events, so it has to get hot again once nobody watches. */
    if (self->needs)
        function->heat = 0;
    if (self->needs || self->job)
        return;
    self->job = tapvm_new_job_id();
    fire(self, (tapvm_compilation){
                   .event = TAPVM_COMPILE_QUEUED, .hotness = function->heat, .queue_length = 1});
    fire(self, (tapvm_compilation){.event = TAPVM_COMPILE_START});
    uint64_t start_ns = now_ns();
    uint32_t saved = optimise(function);
    if (saved == 0) {
        fire(self, (tapvm_compilation){.event = TAPVM_COMPILE_FAILED, .reason = "nothing to fuse"});
        self->job = 0;
        return;
    }
    uint32_t bytes = function->length * (uint32_t)sizeof *function->code;
    fire(self, (tapvm_compilation){.event = TAPVM_COMPILE_DONE,
                                   .front_ns = now_ns() - start_ns,
                                   .body_bytes = bytes,
                                   .code_bytes = bytes,
                                   .ir_size_before = function->length,
                                   .ir_size_after = function->length - saved});
}

static void undo_optimisation(struct vm *vm, struct function *function, const char *cause)
{
    struct observed_function *self = observed(vm, function);
    const char *reason = "instrumentation changed";
    deoptimise(function);
    for (const struct frame *frame = vm->top; frame; frame = frame->caller)
        if (frame->function == function)
            fire(self, (tapvm_compilation){.event = TAPVM_COMPILE_DEOPT,
                                           .reason = reason,
                                           .offset = offset_of(frame)});
    fire(self,
         (tapvm_compilation){.event = TAPVM_COMPILE_INVALIDATED, .reason = reason, .cause = cause});
    self->job = 0;
}

/* 3. Counts and events. Other threads only interrupt the VM, which then does the work itself. */

static void invalidate(void *unit, uint32_t index, const char *cause)
{
    (void)index;
    struct vm *vm = unit;
    pthread_mutex_lock(&vm->observer->cause_lock);
    snprintf(vm->observer->cause, sizeof vm->observer->cause, "%s", cause);
    pthread_mutex_unlock(&vm->observer->cause_lock);
    vm_interrupt(vm);
}

static void unwind_events(struct vm *vm, const tapvm_error *error)
{
    for (const struct frame *frame = vm->top; frame; frame = frame->caller) {
        struct observed_frame *open = &vm->observer->frames[frame - vm->frames];
        if (open->site.function)
            tapvm_fire_unwind(&open->site, error);
        if (open->call.function)
            tapvm_fire_unwind(&open->call, error);
        open->site.function = open->call.function = NULL;
    }
}

static void follow_needs(struct vm *vm)
{
    struct observer *observer = vm->observer;
    char cause[sizeof observer->cause];
    pthread_mutex_lock(&observer->cause_lock);
    memcpy(cause, observer->cause, sizeof cause);
    pthread_mutex_unlock(&observer->cause_lock);

    bool was_watched = observer->is_watched;
    observer->is_watched = false;
    for (uint32_t i = 0; i < vm->function_count; i++) {
        struct observed_function *function = &observer->functions[i];
        function->needs = tapvm_function_needs(function->handle);
        observer->is_watched |= function->needs != 0;
        if (function->needs & TAPVM_NEEDS_COUNTS)
            tapvm_function_begin_counting(function->handle);
        if (function->needs && function->job)
            undo_optimisation(vm, &vm->functions[i], cause);
    }
    /* Whoever heard these calls begin has gone, and the plain table would never end them. */
    if (was_watched && !observer->is_watched) {
        tapvm_error *error = tapvm_error_new(TAPVM_ERROR_KILLED, "no longer observed");
        unwind_events(vm, error);
        tapvm_error_free(error);
    }
}

/* Here an error is an instrument's kill. */
static tapvm_error *enter(struct vm *vm, tapvm_frame *event, const tapvm_instruction *instruction,
                          unsigned needs)
{
    if (!(needs & TAPVM_NEEDS_ENTER))
        return NULL;
    *event = (tapvm_frame){.function = observed(vm, vm->top->function)->handle,
                           .instruction = instruction,
                           .thread = vm->observer->thread_id,
                           .data = vm->top};
    tapvm_error *kill = tapvm_fire_enter(event);
    if (kill || !(needs & TAPVM_NEEDS_RETURN))
        event->function = NULL;
    return kill;
}

static tapvm_error *leave(tapvm_frame *event, const int64_t *sp, size_t result_count)
{
    if (!event->function)
        return NULL;
    tapvm_value result = value_of(result_count ? sp[-1] : 0);
    tapvm_error *kill = tapvm_fire_return(event, &result, result_count);
    event->function = NULL;
    return kill;
}

static tapvm_error *step(struct vm *vm, const int64_t *sp)
{
    const struct frame *frame = vm->top;
    struct observed_function *function = observed(vm, frame->function);
    struct observed_frame *open = &vm->observer->frames[frame - vm->frames];

    /* This frame's previous instruction is over, even if it was a call. */
    tapvm_error *kill = leave(&open->site, sp, open->instruction.result_count);
    if (!kill && frame->ip->opcode == OP_ENTER)
        kill = enter(vm, &open->call, NULL, function->needs);
    if (!kill && function->needs & TAPVM_NEEDS_SITES) {
        open->instruction = instruction_at(vm, frame->function, offset_of(frame));
        kill = enter(vm, &open->site, &open->instruction,
                     tapvm_instruction_needs(function->handle, &open->instruction));
    }
    if (!kill && frame->ip->opcode == OP_RETURN)
        kill = leave(&open->site, sp, 0) ?: leave(&open->call, sp, 1);
    if (!kill && function->needs & TAPVM_NEEDS_COUNTS && ends_block(frame->ip)) {
        uint64_t *counter = tapvm_counters_array(vm->observer->counters, TAPVM_INTERPRETED) +
                            function->counters[offset_of(frame)];
        __atomic_store_n(counter, *counter + 1, __ATOMIC_RELAXED);
    }
    return kill;
}

enum step observe_step(struct vm *vm, const int64_t *sp, bool has_changed)
{
    struct observer *observer = vm->observer;
    observer->sp = sp;
    if (has_changed) {
        tapvm_thread_answer(observer->thread);
        follow_needs(vm);
    }
    if (!observer->is_watched)
        return STEP_DONE;
    observer->kill = step(vm, sp);
    return observer->kill ? STEP_KILLED : STEP_WATCHED;
}

/* 4. The values in a frame. */

static struct vm *vm_of(const tapvm_frame *event)
{
    return tapvm_unit_data(tapvm_function_unit(event->function));
}

static const int64_t *end_of_values(const tapvm_frame *event)
{
    const struct frame *frame = event->data;
    const struct vm *vm = vm_of(event);
    return frame == vm->top ? vm->observer->sp : frame[1].locals;
}

static bool read_local(const tapvm_frame *event, uint32_t index, tapvm_value *value)
{
    const struct frame *frame = event->data;
    if (index >= frame->function->local_count)
        return false;
    /* Before its `enter`, a frame has only its arguments. */
    *value = value_of(frame->locals + index < end_of_values(event) ? frame->locals[index] : 0);
    return true;
}

static bool read_operand(const tapvm_frame *event, uint32_t index, tapvm_value *value)
{
    const struct frame *frame = event->data;
    const int64_t *end = end_of_values(event);
    if ((ptrdiff_t)index >= end - (frame->locals + frame->function->local_count))
        return false;
    *value = value_of(*(end - 1 - index));
    return true;
}

static uint32_t depth(const tapvm_frame *event)
{
    return depth_of(vm_of(event), event->data);
}

static void locate_access(const tapvm_frame *event, tapvm_range *read, tapvm_range *written)
{
    uint64_t cell = (uint64_t) * (end_of_values(event) - event->instruction->input_count);
    *(event->instruction->opcode->number == OP_PEEK ? read : written) =
        (tapvm_range){.address = cell * CELL_BYTES, .bytes = CELL_BYTES};
}

static tapvm_guest_view view_of(struct vm *vm)
{
    return (tapvm_guest_view){.size = sizeof(tapvm_guest_view),
                              .stack = vm,
                              .memory = (const uint8_t *)vm->heap,
                              .memory_bytes = vm->heap_cells * CELL_BYTES};
}

static void view_call(const tapvm_frame *event, bool has_returned, tapvm_guest_view *view)
{
    (void)has_returned;
    *view = view_of(vm_of(event));
    view->parameter_count = ((const struct frame *)event->data)->function->parameter_count;
    view->result_count = 1;
}

/* 5. Stacks and samples. */

static tapvm_caller place_of(const struct vm *vm, const struct function *function, uint32_t offset)
{
    const struct observed_function *self = observed(vm, function);
    return (tapvm_caller){self->handle, offset, self->job ? TAPVM_COMPILED : TAPVM_INTERPRETED};
}

static size_t read_stack(void *stack, tapvm_caller *frames, size_t most, bool *is_cut)
{
    const struct vm *vm = stack;
    const struct frame *frame = vm->top;
    size_t count = 0;
    for (; frame && count < most; frame = frame->caller)
        frames[count++] = place_of(vm, frame->function, offset_of(frame));
    *is_cut = frame != NULL;
    return count;
}

static void ask_for_stacks(void *engine)
{
    vm_interrupt(engine);
}

static const tapvm_frame_chain frame_chain = {
    .size = sizeof frame_chain,
    .stack_top = offsetof(struct vm, top),
    .frame_caller = offsetof(struct frame, caller),
    .frame_function = offsetof(struct frame, function),
    .frame_position = offsetof(struct frame, ip),
    .function_id = offsetof(struct function, id),
};

static tapvm_caller locate_position(void *unit, uint32_t index, uintptr_t position)
{
    const struct vm *vm = unit;
    const struct function *function = &vm->functions[index];
    uintptr_t offset = (position - (uintptr_t)function->code) / sizeof *function->code;
    return place_of(vm, function, offset < function->length ? (uint32_t)offset : 0);
}

/* 6. Host calls, sizes and traps. */

static int64_t call_blocked(struct vm *vm, const struct host_function *host,
                            const int64_t *arguments)
{
    tapvm_thread_set_state(vm->observer->thread, TAPVM_THREAD_BLOCKED, "pebble", host->name);
    int64_t result = host->call(arguments);
    tapvm_thread_set_state(vm->observer->thread, TAPVM_THREAD_RUNNING, NULL, NULL);
    return result;
}

int64_t observe_host_call(struct vm *vm, const struct host_function *host, const int64_t *arguments)
{
    struct observer *observer = vm->observer;
    if (!tapvm_is_heard(observer->instrumenter, TAPVM_EVENTS_HOSTCALLS))
        return call_blocked(vm, host, arguments);

    /* No host function has more than one parameter. */
    tapvm_value argument = value_of(host->parameter_count ? arguments[0] : 0);
    tapvm_guest_view view = view_of(vm);
    tapvm_hostcall_event event = {.size = sizeof event,
                                  .instrumenter = observer->instrumenter,
                                  .guest = &view,
                                  .call = {.module = "pebble",
                                           .name = host->name,
                                           .caller = observed(vm, vm->top->function)->handle,
                                           .thread = observer->thread_id,
                                           .arguments = &argument,
                                           .argument_count = host->parameter_count}};
    tapvm_fire_hostcall_entry(&event);
    tapvm_value result = value_of(call_blocked(vm, host, arguments));
    event.call.results = &result;
    event.call.result_count = 1;
    tapvm_fire_hostcall_return(&event);
    return result.i64;
}

void observe_growth(struct vm *vm, uint64_t old_cells, uint64_t new_cells, bool is_granted)
{
    if (!tapvm_is_heard(vm->observer->instrumenter, TAPVM_EVENTS_GROWTH))
        return;
    tapvm_caller frames[16];
    bool is_cut;
    size_t count = read_stack(vm, frames, sizeof frames / sizeof *frames, &is_cut);
    tapvm_memory_growth growth = {.function = observed(vm, vm->top->function)->handle,
                                  .offset = offset_of(vm->top),
                                  .old_bytes = old_cells * CELL_BYTES,
                                  .new_bytes = new_cells * CELL_BYTES,
                                  .granted = is_granted,
                                  .callers = frames + 1,
                                  .caller_count = count - 1};
    tapvm_fire_memory_grow(&growth, sizeof growth);
}

static void visit_instances(void *engine, tapvm_instance_visitor *visit, void *data)
{
    struct vm *vm = engine;
    visit(data, &(tapvm_instance_report){.size = sizeof(tapvm_instance_report),
                                         .unit = vm->observer->unit,
                                         .memory_bytes = vm->heap_cells * CELL_BYTES,
                                         .limit_bytes = MAX_HEAP_CELLS * CELL_BYTES});
}

static void report_trap(struct vm *vm, const char *trap)
{
    struct observer *observer = vm->observer;
    const struct observed_function *function = observed(vm, vm->top->function);
    uint32_t offset = offset_of(vm->top);
    bool has_begun = !observer->kill;
    /* The step of a block's last instruction has counted the block already. */
    if (function->needs & TAPVM_NEEDS_COUNTS && !(has_begun && ends_block(vm->top->ip)))
        tapvm_counters_add_partial(observer->counters, function->handle, TAPVM_INTERPRETED, offset,
                                   has_begun);

    tapvm_error *error = observer->kill ?: tapvm_error_new(TAPVM_ERROR_TRAP, "%s", trap);
    for (const struct frame *frame = vm->top; frame; frame = frame->caller)
        tapvm_error_add_frame(error, observed(vm, frame->function)->handle, offset_of(frame),
                              depth_of(vm, frame));
    if (has_begun)
        tapvm_fire_trap(observer->instrumenter, error, function->handle, offset);
    unwind_events(vm, error);
    tapvm_fire_guest_end(&(tapvm_guest_end){
        .size = sizeof(tapvm_guest_end), .unit = observer->unit, .error = error});
    tapvm_error_free(error);
}

/* 7. The tables, the start and the end. */

/* No jump leads to `enter`, so the block that starts with it counts the calls. */
static uint32_t call_offset(void *unit, uint32_t function)
{
    (void)unit;
    (void)function;
    return 0;
}

static const tapvm_runtime runtime = {
    .size = sizeof runtime,
    .fires = TAPVM_EVENTS_TRAPS | TAPVM_EVENTS_HOSTCALLS | TAPVM_EVENTS_GROWTH |
             TAPVM_EVENTS_COMPILATIONS,
    .read_stack = read_stack,
    .view_call = view_call,
    .ask_for_stacks = ask_for_stacks,
    .frame_chain = &frame_chain,
    .locate_position = locate_position,
    .visit_instances = visit_instances,
    .call_offset = call_offset,
};

static const tapvm_language language = {
    .size = sizeof language,
    .name = "Pebble",
    .opcodes = opcodes,
    .opcode_count = OPCODE_COUNT,
    .describe = describe,
    .visit_code = visit_code,
    .invalidate = invalidate,
    .locate = locate,
    .format_immediates = format_immediates,
    .read_local = read_local,
    .read_operand = read_operand,
    .depth = depth,
    .locate_access = locate_access,
    .runtime = &runtime,
};

void observe_start(struct vm *vm, int *argc, char **argv)
{
    static struct observer observer = {.cause_lock = PTHREAD_MUTEX_INITIALIZER};
    observer.thread_id = (uint32_t)gettid();
    vm->observer = &observer;
    check(tapvm_instrumenter_new(&language, vm, &observer.instrumenter));
    check(tapvm_reports_open(observer.instrumenter, argc, argv, &observer.reports));
}

void observe_program(struct vm *vm)
{
    struct observer *observer = vm->observer;
    const char *slash = strrchr(vm->path, '/');
    tapvm_unit_options options = {.size = sizeof options,
                                  .data = vm,
                                  .name = slash ? slash + 1 : vm->path,
                                  .function_count = vm->function_count,
                                  .counter_count = number_blocks(vm),
                                  .bytes = vm->source_bytes};
    check(tapvm_unit_load(observer->instrumenter, &options, &observer->unit));
    for (uint32_t i = 0; i < vm->function_count; i++) {
        observer->functions[i].handle = tapvm_unit_function(observer->unit, i);
        vm->functions[i].id = tapvm_function_id(observer->functions[i].handle);
    }
    check(tapvm_counters_new(observer->unit, observer->thread_id, &observer->counters));
    check(tapvm_thread_new(observer->instrumenter, vm, &observer->thread));
    tapvm_thread_set_state(observer->thread, TAPVM_THREAD_RUNNING, NULL, NULL);
    tapvm_switch_unit(observer->unit);
}

void observe_end(struct vm *vm, const char *trap)
{
    struct observer *observer = vm->observer;
    if (trap)
        report_trap(vm, trap);
    tapvm_switch_unit(NULL);
    tapvm_thread_free(observer->thread);
    tapvm_fire_last_sizes();
    tapvm_counters_free(observer->counters);
    check(tapvm_reports_close(observer->reports));
    tapvm_unit_unload(observer->unit);
    tapvm_instrumenter_free(observer->instrumenter);
}
