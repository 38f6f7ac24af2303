/*
 * Ready-made tracers, for any language: a printer of every instruction, a histogram of them, a log
 * of compilations, and the perf map. They are what the options of `tapvm run` attach, and their
 * output is tapstat's. docs/words.md defines filters and groups.
 *
 * Guests may run on any threads meanwhile. Detach a tool before its engine is freed.
 */
#ifndef TAPVM_TOOLS_H
#define TAPVM_TOOLS_H

#include <tapvm/code.h>

#include <stdio.h>

typedef enum tapvm_format {
    TAPVM_FORMAT_TEXT,
    TAPVM_FORMAT_JSON, /* one object a line */
} tapvm_format;

typedef struct tapvm_printer tapvm_printer;

/* Zero is the default of every member but `size` and `file`. Strings are copied. */
typedef struct tapvm_printer_options {
    size_t size; /* sizeof this struct, so that it can grow */
    /* The scope is this function, else this unit, else the engine with its future units. */
    tapvm_function *function;
    tapvm_unit *unit;
    /* These narrow it, by the names of functions and of units. */
    const char *filter;
    const char *module_filter;
    FILE *file; /* stays the caller's, and open until the printer is detached */
    tapvm_format format;
    bool with_time; /* since the printer was attached */
} tapvm_printer_options;

/* Writes a line before each instruction. Lines are numbered in the order of the file. */
TAPVM_API tapvm_error *tapvm_printer_attach(tapvm_instrumenter *instrumenter,
                                            const tapvm_printer_options *options,
                                            tapvm_printer **printer);
/*
 * Writes the closing line, flushes, and frees the printer, even when it fails. A line that could
 * not be written never disturbs the guest; it is reported here. Accepts NULL.
 */
TAPVM_API tapvm_error *tapvm_printer_detach(tapvm_printer *printer);

typedef struct tapvm_histogram tapvm_histogram;
/* A histogram's rows at one moment. It outlives the histogram and the engine. */
typedef struct tapvm_snapshot tapvm_snapshot;

/* As for the printer. */
typedef struct tapvm_histogram_options {
    size_t size;
    tapvm_function *function;
    tapvm_unit *unit;
    const char *filter;
    const char *module_filter;
    const char *groups; /* outermost first, such as "module,function"; the opcode is innermost */
    bool flat;          /* leaves out the opcode, and needs a group */
} tapvm_histogram_options;

/* Counts executed instructions, those of units unloaded since included. `options` may be NULL. */
TAPVM_API tapvm_error *tapvm_histogram_attach(tapvm_instrumenter *instrumenter,
                                              const tapvm_histogram_options *options,
                                              tapvm_histogram **histogram);
/* Frees it too, so take the last snapshot first. Accepts NULL. */
TAPVM_API void tapvm_histogram_detach(tapvm_histogram *histogram);

/*
 * Both give what has run since the attach or the last reset, and may be called from several threads
 * at once. With resets, each instruction is in exactly one snapshot. A failure resets nothing.
 */
TAPVM_API tapvm_error *tapvm_histogram_snapshot(tapvm_histogram *histogram,
                                                tapvm_snapshot **snapshot);
TAPVM_API tapvm_error *tapvm_histogram_snapshot_and_reset(tapvm_histogram *histogram,
                                                          tapvm_snapshot **snapshot);

/*
 * A member whose group was not asked for is NULL or zero. Counts that found no memory for a row of
 * their own are in a last one, whose strings are "(other)".
 */
typedef struct tapvm_snapshot_row {
    const char *opcode;
    uint64_t count;
    const char *function;
    uint64_t function_id;
    const char *module;
    const char *source;
    const char *language;
    tapvm_tier tier;
    uint32_t thread;
} tapvm_snapshot_row;

TAPVM_API uint64_t tapvm_snapshot_total(const tapvm_snapshot *snapshot);
/* Largest first, and NULL past the last. The row belongs to the snapshot. */
TAPVM_API const tapvm_snapshot_row *tapvm_snapshot_row_at(const tapvm_snapshot *snapshot,
                                                          size_t index);
/* That row's value in the group "line": "unknown" and 0 where there is none. It has no column. */
TAPVM_API tapvm_source tapvm_snapshot_row_source(const tapvm_snapshot *snapshot, size_t index);
/* Writes and flushes the report. `top` limits its rows (in text, at each level); 0 keeps all. */
TAPVM_API tapvm_error *tapvm_snapshot_write(const tapvm_snapshot *snapshot, FILE *file,
                                            tapvm_format format, size_t top);
/* Accepts NULL. */
TAPVM_API void tapvm_snapshot_free(tapvm_snapshot *snapshot);

typedef struct tapvm_compilation_log tapvm_compilation_log;

/* As for the printer. */
typedef struct tapvm_compilation_log_options {
    size_t size;
    tapvm_function *function;
    tapvm_unit *unit;
    const char *filter;
    const char *module_filter;
    FILE *file;
    tapvm_format format;
    bool with_details; /* also when a job is queued, is unqueued and starts */
} tapvm_compilation_log_options;

/* Writes and flushes a line when code is done, fails, is left by a frame, or is invalidated. */
TAPVM_API tapvm_error *tapvm_compilation_log_attach(tapvm_instrumenter *instrumenter,
                                                    const tapvm_compilation_log_options *options,
                                                    tapvm_compilation_log **log);
/* As for the printer. */
TAPVM_API tapvm_error *tapvm_compilation_log_detach(tapvm_compilation_log *log);

typedef struct tapvm_reports tapvm_reports;

/*
 * Gives a program the report options of `tapvm run`, such as --trace, --filter, --histogram and
 * --histogram-interval, and attaches what they ask for. It takes them out of main's arguments, up
 * to "--" or the first word that is neither an option nor the value of one of these. Their strings
 * must stay. *reports is NULL if none is asked for.
 */
TAPVM_API tapvm_error *tapvm_reports_open(tapvm_instrumenter *instrumenter, int *argc, char **argv,
                                          tapvm_reports **reports);
/* Writes the last report, and frees the reports even when it fails. Accepts NULL. */
TAPVM_API tapvm_error *tapvm_reports_close(tapvm_reports *reports);

/*
 * Names the machine code of every engine in this process, present and future, in /tmp/perf-PID.map
 * for perf and bpftrace. It stays on, and the file outlasts the process. Calling again is harmless,
 * and restores a file that was removed. Not from a tracer's callback.
 */
TAPVM_API tapvm_error *tapvm_perf_map_enable(void);

#endif
