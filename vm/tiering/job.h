/* One queued compilation, and the steps that a compiler thread takes it through. */
#ifndef VM_TIERING_JOB_H
#define VM_TIERING_JOB_H

#include "vm/llvm/library/escape.h"
#include "vm/llvm/pipeline.h"
#include "vm/tiering/queue.h"

/* The queue's lock guards it, but for what follows `link`, which is the running thread's own. */
struct job {
    uint64_t id;
    struct recipe recipe;
    enum urgency urgency;
    uint64_t queued_ns;
    bool is_running;
    bool uses_module;  /* its thread is reading or writing the module, which must stay loaded */
    bool is_cancelled; /* its end was reported, and its module may be gone */
    TAILQ_ENTRY(job) link;

    struct toolchain *toolchain;
    struct compilation compilation;
    tapvm_compilation report;
    bool has_escaped;
    char why_escaped[ESCAPE_TEXT_SIZE];
};

/* Loads LLVM, if it can be of use. NULL, or a sentence on why nothing can be optimised. */
const char *job_prepare_optimiser(void);

/* In this order. The second alone does not use the module. The first is false if the job ended. */
bool job_start(struct job *job, struct toolchain *toolchain);
void job_compile(struct job *job);
void job_end(struct job *job);

void job_report_unqueued(const struct job *job, const char *reason, const char *cause);

#endif
