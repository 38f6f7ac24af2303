/*
 * Runs bytecode. Each handler ends with a jump through a dispatch table, of which there are two.
 * The plain one leads straight to the next handler, so no handler ever tests for a tracer. In the
 * observed one, every entry leads to the label `observed`, which calls observe_step first.
 */
#include <stdlib.h>
#include <string.h>

#include "pebble.h"

#define HOT 1000
/* Each level of an expression leaves at most 7 arguments and an operand waiting. */
#define FRAME_CELLS (MAX_LOCALS + 8 * MAX_NESTING)

static void use_observed_table(struct vm *vm)
{
    for (size_t i = 0; i < HANDLER_COUNT; i++)
        vm->dispatch[i] = vm->observed_handler;
}

void vm_interrupt(struct vm *vm)
{
    vm->is_interrupted = true;
    if (vm->observed_handler)
        use_observed_table(vm);
}

static void use_plain_table(struct vm *vm, void *const *plain)
{
    for (size_t i = 0; i < HANDLER_COUNT; i++)
        vm->dispatch[i] = plain[i];
    /* That may have overwritten an interruption. */
    if (vm->is_interrupted)
        use_observed_table(vm);
}

static inline struct frame *push_frame(struct vm *vm, struct frame *caller,
                                       struct function *function, int64_t *locals)
{
    struct frame *frame = caller ? caller + 1 : vm->frames;
    frame->caller = caller;
    frame->function = function;
    frame->ip = function->code;
    frame->locals = locals;
    /* A sampler may look at any moment, so the frame is whole before it is linked. */
    atomic_signal_fence(memory_order_release);
    vm->top = frame;
    return frame;
}

/* Gives the first new cell, or -1. */
static int64_t grow(struct vm *vm, uint64_t cells)
{
    uint64_t old_cells = vm->heap_cells;
    bool fits = cells <= MAX_HEAP_CELLS - old_cells;
    int64_t *heap = fits ? realloc(vm->heap, (old_cells + cells + 1) * sizeof *heap) : NULL;
    if (heap) {
        memset(heap + old_cells, 0, cells * sizeof *heap);
        vm->heap = heap;
        vm->heap_cells += cells;
    }
    observe_growth(vm, old_cells, old_cells + cells, heap != NULL);
    return heap ? (int64_t)old_cells : -1;
}

static inline bool is_in_heap(struct vm *vm, int64_t cell)
{
    return (uint64_t)cell < atomic_load_explicit(&vm->heap_cells, memory_order_relaxed);
}

#define GO_TO(instruction)                                                                         \
    do {                                                                                           \
        frame->ip = ip = (instruction);                                                            \
        goto *atomic_load_explicit(&vm->dispatch[ip->handler], memory_order_relaxed);              \
    } while (0)

/* Arithmetic wraps around, which in C takes unsigned numbers. */
#define WRAPPING(left, operator, right) ((int64_t)((uint64_t)(left) operator(uint64_t)(right)))

/* NOLINTNEXTLINE(readability-function-size): a computed goto cannot leave its function. */
const char *vm_run(struct vm *vm, struct function *main_function)
{
    static void *const plain[HANDLER_COUNT] = {
#define OPCODE(id, ...) [OP_##id] = &&id,
#include "opcodes.def"
        [OP_GET_CONST_ADD] = &&GET_CONST_ADD,
        [OP_GET_CONST_SUB] = &&GET_CONST_SUB,
        [OP_GET_GET] = &&GET_GET,
        [OP_LESS_UNLESS] = &&LESS_UNLESS,
    };
    static int64_t stack[MAX_DEPTH * FRAME_CELLS];
    int64_t *sp = stack;
    struct frame *frame = push_frame(vm, NULL, main_function, sp);
    const struct instruction *ip = frame->ip;
    /* A tracer may be there already, so the first instruction asks. */
    vm->observed_handler = &&observed;
    vm_interrupt(vm);

observed : {
    bool has_changed = vm->is_interrupted && atomic_exchange(&vm->is_interrupted, false);
    if (has_changed)
        use_observed_table(vm);
    enum step step = observe_step(vm, sp, has_changed);
    if (step == STEP_KILLED)
        return "killed by an instrument";
    if (step == STEP_DONE)
        use_plain_table(vm, plain);
    goto *plain[ip->handler];
}

ENTER:
    while (sp < frame->locals + frame->function->local_count)
        *sp++ = 0;
    if (++frame->function->heat == HOT)
        observe_hot_function(vm, frame->function);
    GO_TO(ip + 1);
CONST:
    *sp++ = ip->operand;
    GO_TO(ip + 1);
GET:
    *sp++ = frame->locals[ip->operand];
    GO_TO(ip + 1);
SET:
    frame->locals[ip->operand] = *--sp;
    GO_TO(ip + 1);
DROP:
    sp--;
    GO_TO(ip + 1);
ADD:
    sp--, sp[-1] = WRAPPING(sp[-1], +, sp[0]);
    GO_TO(ip + 1);
SUB:
    sp--, sp[-1] = WRAPPING(sp[-1], -, sp[0]);
    GO_TO(ip + 1);
MUL:
    sp--, sp[-1] = WRAPPING(sp[-1], *, sp[0]);
    GO_TO(ip + 1);
DIV:
    if (*--sp == 0)
        return "division by zero";
    sp[-1] = sp[0] == -1 ? WRAPPING(0, -, sp[-1]) : sp[-1] / sp[0];
    GO_TO(ip + 1);
REM:
    if (*--sp == 0)
        return "division by zero";
    sp[-1] = sp[0] == -1 ? 0 : sp[-1] % sp[0];
    GO_TO(ip + 1);
LESS:
    sp--, sp[-1] = sp[-1] < sp[0];
    GO_TO(ip + 1);
EQUAL:
    sp--, sp[-1] = sp[-1] == sp[0];
    GO_TO(ip + 1);
PEEK:
    if (!is_in_heap(vm, sp[-1]))
        return "no such cell";
    sp[-1] = vm->heap[sp[-1]];
    GO_TO(ip + 1);
POKE:
    if (!is_in_heap(vm, sp[-2]))
        return "no such cell";
    sp--, vm->heap[sp[-1]] = sp[0];
    GO_TO(ip + 1);
GROW:
    sp[-1] = grow(vm, (uint64_t)sp[-1]);
    GO_TO(ip + 1);
UNLESS:
    GO_TO(*--sp ? ip + 1 : frame->function->code + ip->operand);
LOOP:
    if (++frame->function->heat == HOT)
        observe_hot_function(vm, frame->function);
    GO_TO(frame->function->code + ip->operand);
CALL : {
    struct function *callee = &vm->functions[ip->operand];
    if (frame == &vm->frames[MAX_DEPTH - 1])
        return "stack overflow";
    frame = push_frame(vm, frame, callee, sp - callee->parameter_count);
    GO_TO(callee->code);
}
HOST:
    sp -= host_functions[ip->operand].parameter_count;
    *sp = observe_host_call(vm, &host_functions[ip->operand], sp);
    sp++;
    GO_TO(ip + 1);
RETURN:
    frame->locals[0] = sp[-1];
    sp = frame->locals + 1;
    vm->top = frame = frame->caller;
    if (!frame)
        return NULL;
    GO_TO(frame->ip + 1);

GET_CONST_ADD:
    *sp++ = WRAPPING(frame->locals[ip->operand], +, ip[1].operand);
    GO_TO(ip + 3);
GET_CONST_SUB:
    *sp++ = WRAPPING(frame->locals[ip->operand], -, ip[1].operand);
    GO_TO(ip + 3);
GET_GET:
    *sp++ = frame->locals[ip->operand];
    *sp++ = frame->locals[ip[1].operand];
    GO_TO(ip + 2);
LESS_UNLESS:
    sp -= 2;
    GO_TO(sp[0] < sp[1] ? ip + 2 : frame->function->code + ip[1].operand);
}
