/* The written forms of a report of `annotate`. */
#ifndef BPF_TAPSTAT_COMMANDS_ANNOTATE_ANNOTATE_FORMATS_H
#define BPF_TAPSTAT_COMMANDS_ANNOTATE_ANNOTATE_FORMATS_H

#include "bpf/tapstat/commands/annotate/annotation.h"
#include "bpf/tapstat/commands/annotate/source_texts.h"
#include "bpf/tapstat/session/command.h"

struct annotate_report {
    struct counted_function *const *functions; /* those to show, in order */
    size_t function_count;
    uint64_t instructions; /* of all that pass the filters, and of the next */
    uint64_t other;        /* instructions that could not be given to a function */
    uint64_t samples;      /* all that fell in guest code or its host calls, whatever the filters */
    const struct window *window;
    struct source_texts *texts;
    bool with_instructions;
};

typedef tapvm_error *annotate_writer(const struct annotate_report *report, FILE *file);

annotate_writer annotate_write_text, annotate_write_json, annotate_write_lcov;

#endif
