/* What one function ran, by source line and by instruction. */
#ifndef BPF_TAPSTAT_COMMANDS_ANNOTATE_ANNOTATION_H
#define BPF_TAPSTAT_COMMANDS_ANNOTATE_ANNOTATION_H

#include "bpf/tapstat/target/listings.h"
#include "probes/base/array.h"
#include "vm/flow/graph.h"
#include "vm/symbols/symbols.h"

#include <sys/types.h>

/* So many instructions in a row have each run `count` times. The target may have lied. */
struct counted_run {
    uint32_t offset, instructions;
    uint64_t count;
};

struct sampled_offset {
    uint32_t offset;
    uint64_t samples;
};

struct function_key {
    const struct wasm_module *wasm;
    const struct listed_function *listed; /* in place of that and the index, in another language */
    const char *module;                   /* interned */
    uint64_t index;
};

/* What was gathered for one function, over all threads and processes. */
struct counted_function {
    struct function_key key;
    pid_t pid;  /* of one process that has it, in whose root its sources may be */
    char *name; /* NULL unless it passes the filters */
    const char *source_name;
    uint64_t instructions, samples;
    ARRAY(struct counted_run) runs;
    ARRAY(struct sampled_offset) sampled;
};

struct annotated_line {
    const char *file; /* NULL, with line 0, for the code that has no line */
    uint32_t line;
    bool is_own;  /* some of its code is the function's own, and not inlined into it */
    bool is_live; /* some of its code can be reached */
    /* The line of a call that was inlined has executions, and leaves the rest to the callee's. */
    uint64_t executions, instructions, samples;
    uint32_t first_step, step_count; /* in the annotation's `steps` */
};

struct annotated_step {
    const struct wasm_instruction *instruction; /* one of these two */
    const struct listed_instruction *listed;
    uint32_t offset;
    const char *file;
    uint32_t line;
    uint64_t count, samples;
};

struct annotation {
    const struct counted_function *function;
    tapvm_source start; /* of the function as a whole */
    uint64_t calls;
    /* The function's own file comes first, and the code without a line last. */
    ARRAY(struct annotated_line) lines;
    struct annotated_step *steps; /* by line, and then by offset */
    uint32_t step_count;
    struct flow_graph graph; /* of WebAssembly */
};

/* Free the annotation whatever the outcome. */
tapvm_error *annotation_make(const struct counted_function *function,
                             struct annotation *annotation);
void annotation_free(struct annotation *annotation);

tapvm_source counted_function_start(const struct counted_function *function);

#define IMMEDIATES_TEXT_SIZE 256

/* Returns the name of its opcode. */
const char *annotated_step_text(const struct annotation *annotation,
                                const struct annotated_step *step,
                                char immediates[static IMMEDIATES_TEXT_SIZE]);

#endif
