/* The lines of an instruction trace, as text and JSON. */
#ifndef PROBES_REPORT_TRACE_LINES_H
#define PROBES_REPORT_TRACE_LINES_H

#include "probes/report/output.h"

#include <tapvm/language.h>
#include <tapvm/usdt.h>

/* Strings may hold any bytes. */
struct trace_line {
    uint64_t sequence; /* from 1 */
    bool has_time;
    uint64_t time_ns; /* since the trace began */
    uint64_t unix_ns; /* JSON always has it */
    uint32_t pid;     /* 0 where there is only one process to speak of */
    uint32_t thread;
    uint64_t function_id;
    const char *function;
    const char *source_name; /* may be NULL */
    uint32_t offset;
    const char *opcode;
    const char *immediates;      /* NULL or empty for none */
    const tapvm_value *operands; /* the instruction's inputs in order: the top of the stack last */
    const struct tapvm_usdt_text *operand_texts; /* in the same order, or NULL */
    size_t operand_count;
    size_t operands_left_out;  /* inputs before those, which the tracer could not carry */
    tapvm_range read, written; /* shown unless empty */
    tapvm_source source;
};

/* Neither flushes, and no other thread's writes to `file` divide a line. */
tapvm_error *trace_write_line(const struct trace_line *line, enum format format, FILE *file);

/* The last line of any stream of events: {"events": N, "lost": N}. */
tapvm_error *trace_write_end(uint64_t events, uint64_t lost, enum format format, FILE *file);

#endif
