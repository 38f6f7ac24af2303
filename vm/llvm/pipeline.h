/*
 * One compilation, in two parts. Only the first reads the module, and it is quick, so a module
 * that is being unloaded never waits for LLVM. Level 1 is all in that part, and
 * does not need LLVM to be loaded.
 */
#ifndef VM_LLVM_PIPELINE_H
#define VM_LLVM_PIPELINE_H

#include <tapvm/compilation.h>

#include "vm/llvm/emit/emit.h"

/* A compiler thread's own. Zeroed at first. */
struct toolchain {
    const char *cpu; /* NULL for this one */
    LLVMTargetMachineRef machine;
};

struct compilation {
    struct recipe recipe;
    struct ir_unit unit;
    struct image image;
    char *assembly;            /* only of a twin */
    tapvm_compilation *report; /* gets the times and sizes */
    bool lacks_memory;         /* set by the caller, to have it fail at once */
    /* Why it stopped, or NULL. */
    const char *failure;
    bool may_retry;
};

/* Starts a thread that LLVM can run on, and that takes no signals. Returns 0 or an errno. */
int compile_start_thread(pthread_t *thread, void *(*work)(void *), void *argument);
void toolchain_free(struct toolchain *toolchain);

/* Optional, and first. It takes the twin, which the other steps then only assemble. */
void compile_adopt(struct compilation *compilation, struct twin *twin);
void compile_read(struct toolchain *toolchain, struct compilation *compilation);
/* Does nothing but clean up after a failure. */
void compile_finish(struct toolchain *toolchain, struct compilation *compilation);
void compilation_free(struct compilation *compilation);

#endif
