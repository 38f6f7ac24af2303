/* The print tracer: one line before each instruction. */
#include "probes/tools/tool.h"

#include "probes/report/trace.h"
#include "probes/support/clock.h"
#include "probes/support/error.h"
#include "probes/support/options.h"

#include <pthread.h>
#include <stdlib.h>

/* Enough for all but calls with many arguments, which use the heap. */
#define FEW_OPERANDS 8
#define IMMEDIATES_TEXT_SIZE 256

struct tapvm_printer {
    struct tool tool;
    FILE *file;
    enum format format;
    bool with_time;
    uint64_t start_ns;
    pthread_mutex_t lock; /* guards the rest, and keeps lines in the order of their numbers */
    uint64_t written;
    uint64_t lost;
    tapvm_error *failure; /* the first; no line is written after it */
};

/* Fills `operands` from its end, where the top of the stack belongs. */
static void read_operands(const tapvm_frame *frame, tapvm_value *operands, uint32_t room,
                          struct trace_line *line)
{
    uint32_t count = 0;
    while (count < room && tapvm_frame_operand(frame, count, &operands[room - 1 - count]))
        count++;
    line->operands = operands + room - count;
    line->operand_count = count;
    line->operands_left_out = tapvm_frame_instruction(frame)->input_count - count;
}

static void write_line(tapvm_printer *printer, struct trace_line *line)
{
    pthread_mutex_lock(&printer->lock);
    if (!printer->failure) {
        line->sequence = printer->written + 1;
        line->has_time = printer->with_time;
        line->time_ns = printer->with_time ? now_ns() - printer->start_ns : 0;
        printer->failure = trace_write_line(line, printer->format, printer->file);
    }
    if (!printer->failure && ferror(printer->file))
        printer->failure = error_from_errno("cannot write the trace");
    printer->written += !printer->failure;
    printer->lost += printer->failure != NULL;
    pthread_mutex_unlock(&printer->lock);
}

static void print_instruction(void *data, const tapvm_frame *frame)
{
    tapvm_function *function = tapvm_frame_function(frame);
    const tapvm_instruction *instruction = tapvm_frame_instruction(frame);
    char immediates[IMMEDIATES_TEXT_SIZE] = "";
    tapvm_function_immediates(function, instruction->offset, immediates, sizeof immediates);
    struct trace_line line = {
        .thread = tapvm_frame_thread(frame),
        .function_id = tapvm_function_id(function),
        .function = tapvm_function_name(function),
        .offset = instruction->offset,
        .opcode = instruction->opcode->name,
        .immediates = immediates,
        .source = tapvm_function_source(function, instruction->offset),
    };
    uint32_t wanted = instruction->input_count;
    tapvm_value few[FEW_OPERANDS];
    tapvm_value *many = wanted > FEW_OPERANDS ? calloc(wanted, sizeof *many) : NULL;
    read_operands(frame, many ? many : few, many || wanted < FEW_OPERANDS ? wanted : FEW_OPERANDS,
                  &line);
    write_line(data, &line);
    free(many);
}

static tapvm_error *read_options(const tapvm_printer_options *given, tapvm_printer_options *options,
                                 enum format *format)
{
    tapvm_error *error = options_copy(options, sizeof *options, given);
    if (error)
        return error;
    if (!options->file)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "a printer needs a file to write to");
    return tool_format(options->format, format);
}

tapvm_error *tapvm_printer_attach(tapvm_instrumenter *instrumenter,
                                  const tapvm_printer_options *options, tapvm_printer **printer)
{
    tapvm_printer_options known;
    enum format format = FORMAT_TEXT;
    tapvm_error *error = read_options(options, &known, &format);
    if (error)
        return error;
    tapvm_printer *made = malloc(sizeof *made);
    if (!made)
        return error_out_of_memory();
    *made = (tapvm_printer){
        .file = known.file,
        .format = format,
        .with_time = known.with_time,
        .start_ns = now_ns(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    tapvm_tracer_options tracer = {
        .name = "printer",
        .function = known.function,
        .unit = known.unit,
        .on_instruction = print_instruction,
    };
    error = tool_attach(&made->tool, instrumenter, &tracer, known.filter, known.module_filter);
    if (error) {
        tool_detach(&made->tool);
        free(made);
        return error;
    }
    *printer = made;
    return NULL;
}

tapvm_error *tapvm_printer_detach(tapvm_printer *printer)
{
    if (!printer)
        return NULL;
    tool_detach(&printer->tool);
    tapvm_error *error =
        trace_write_end(printer->written, printer->lost, printer->format, printer->file);
    if (!error)
        error = tool_flush(printer->file, "the trace");
    if (printer->failure) {
        tapvm_error_free(error);
        error = printer->failure;
    }
    pthread_mutex_destroy(&printer->lock);
    free(printer);
    return error;
}
