/*
 * Pebble, a small bytecode language: a compiler, an optimiser and an interpreter. Only observe.c
 * knows the instrument framework. docs/languages.md walks through it.
 */
#ifndef PEBBLE_H
#define PEBBLE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_FUNCTIONS 256
#define MAX_NAME 64
#define MAX_LOCALS 64
#define MAX_NESTING 64 /* of blocks and expressions */
#define MAX_DEPTH 1000 /* of calls */
#define MAX_HEAP_CELLS (1 << 24)

enum opcode {
#define OPCODE(id, ...) OP_##id,
#include "opcodes.def"
#undef OPCODE
    OPCODE_COUNT,
    /* The optimiser's superinstructions. Each does the work of those that follow it too. */
    OP_GET_CONST_ADD = OPCODE_COUNT,
    OP_GET_CONST_SUB,
    OP_GET_GET,
    OP_LESS_UNLESS,
    HANDLER_COUNT,
};

struct instruction {
    uint8_t opcode;  /* as compiled */
    uint8_t handler; /* what runs: the opcode, or a superinstruction that starts here */
    bool is_target;  /* of a jump */
    uint32_t line;
    int64_t operand;
};

struct function {
    char name[MAX_NAME];
    struct instruction *code; /* NULL while it has only been called */
    uint32_t length, parameter_count, local_count;
    uint32_t heat; /* calls and turns of loops */
    uint64_t id;   /* what tracers know it by */
};

struct frame {
    struct frame *caller;
    struct function *function;
    const struct instruction *volatile ip; /* the one that is running */
    int64_t *locals;                       /* the arguments first; the operands follow them */
};

struct host_function {
    const char *name;
    uint32_t parameter_count;
    int64_t (*call)(const int64_t *arguments);
};

struct vm {
    /* The table in use. Other threads overwrite it, through vm_interrupt. */
    _Atomic(void *) dispatch[HANDLER_COUNT];
    _Atomic(void *) observed_handler;
    atomic_bool is_interrupted;

    const char *path;
    size_t source_bytes;
    struct function functions[MAX_FUNCTIONS];
    uint32_t function_count;

    struct frame *volatile top; /* NULL unless it is running */
    struct frame frames[MAX_DEPTH];
    int64_t *heap;
    _Atomic uint64_t heap_cells;
    struct observer *observer;
};

/* Ends with a zeroed row. */
extern const struct host_function host_functions[];

/* Gives main. For a mistake in the source it prints a message and exits. */
struct function *compile(struct vm *vm, const char *source);

/* Gives how many dispatches a pass through the code now saves. */
uint32_t optimise(struct function *function);
void deoptimise(struct function *function);

/* NULL, or why it trapped. The frames of a trap stay in place. */
const char *vm_run(struct vm *vm, struct function *main_function);
/* From any thread: has observe_step called before the next instruction, and from then on. */
void vm_interrupt(struct vm *vm);

/* What the VM tells observe.c. The build without the framework has unobserved.c in its place. */

enum step {
    STEP_DONE,    /* nobody is watching: back to the plain table */
    STEP_WATCHED, /* call again before the next instruction */
    STEP_KILLED,
};

/* These three print a message and exit if they fail. The first takes its options out of argv. */
void observe_start(struct vm *vm, int *argc, char **argv);
void observe_program(struct vm *vm);
/* `trap` is what vm_run gave. */
void observe_end(struct vm *vm, const char *trap);
/* `has_changed` after a vm_interrupt. `sp` is just above the topmost operand. */
enum step observe_step(struct vm *vm, const int64_t *sp, bool has_changed);
int64_t observe_host_call(struct vm *vm, const struct host_function *host,
                          const int64_t *arguments);
void observe_growth(struct vm *vm, uint64_t old_cells, uint64_t new_cells, bool is_granted);
void observe_hot_function(struct vm *vm, struct function *function);

#endif
