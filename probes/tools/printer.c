/* The print tracer: one line before each instruction. */
#include "probes/tools/tool.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/sized_struct.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/report/trace_lines.h"
#include "probes/tools/stream.h"

#include <stdlib.h>
#include <sys/param.h>

/* Enough for all but calls with many arguments, which use the heap. */
#define FEW_OPERANDS 8
#define IMMEDIATES_TEXT_SIZE 256

struct tapvm_printer {
    struct tool tool;
    struct stream stream;
    bool with_time;
};

/* Fills both arrays from their ends, where the top of the stack belongs. */
static void read_operands(const tapvm_frame *frame, tapvm_value *operands,
                          struct tapvm_usdt_text *texts, uint32_t room, struct trace_line *line)
{
    uint32_t at = room;
    for (; at > 0 && tapvm_frame_operand(frame, room - at, &operands[at - 1]); at--)
        if (!frame_value_text(frame, &operands[at - 1], texts[at - 1].text, sizeof texts->text))
            texts[at - 1].text[0] = '\0';
    line->operands = operands + at;
    line->operand_texts = texts + at;
    line->operand_count = room - at;
    line->operands_left_out = tapvm_frame_instruction(frame)->input_count - (room - at);
}

static tapvm_error *write_line(struct stream *stream, void *data)
{
    struct trace_line *line = data;
    line->sequence = stream->written + 1;
    line->time_ns = line->has_time ? now_ns() - stream->start_ns : 0;
    line->unix_ns = stream->format == FORMAT_JSON ? unix_now_ns() : 0;
    return trace_write_line(line, stream->format, stream->file);
}

static void print_instruction(void *data, const tapvm_frame *frame)
{
    tapvm_printer *printer = data;
    tapvm_function *function = tapvm_frame_function(frame);
    const tapvm_instruction *instruction = tapvm_frame_instruction(frame);
    char immediates[IMMEDIATES_TEXT_SIZE] = "";
    tapvm_function_immediates(function, instruction->offset, immediates, sizeof immediates);
    struct trace_line line = {
        .has_time = printer->with_time,
        .thread = tapvm_frame_thread(frame),
        .function_id = tapvm_function_id(function),
        .function = tapvm_function_name(function),
        .source_name = function_source_name(function),
        .offset = instruction->offset,
        .opcode = instruction->opcode->name,
        .immediates = immediates,
        .source = tapvm_function_source(function, instruction->offset),
    };
    uint32_t wanted = instruction->input_count;
    tapvm_value few[FEW_OPERANDS];
    struct tapvm_usdt_text few_texts[FEW_OPERANDS];
    tapvm_value *many =
        wanted > FEW_OPERANDS ? calloc(wanted, sizeof *many + sizeof *few_texts) : NULL;
    if (many)
        read_operands(frame, many, (struct tapvm_usdt_text *)(many + wanted), wanted, &line);
    else
        read_operands(frame, few, few_texts, MIN(wanted, FEW_OPERANDS), &line);
    stream_write(&printer->stream, write_line, &line);
    free(many);
}

tapvm_error *tapvm_printer_attach(tapvm_instrumenter *instrumenter,
                                  const tapvm_printer_options *options, tapvm_printer **printer)
{
    tapvm_printer_options known;
    tapvm_error *error = options_copy(&known, sizeof known, options);
    if (error)
        return error;
    tapvm_printer *made = calloc(1, sizeof *made);
    if (!made)
        return error_out_of_memory();
    made->with_time = known.with_time;
    tapvm_tracer_options tracer = {
        .name = "printer",
        .function = known.function,
        .unit = known.unit,
        .on_instruction = print_instruction,
    };
    error = stream_open(&made->stream, "the trace", known.file, known.format);
    if (!error)
        error = tool_attach(&made->tool, instrumenter, &tracer, known.filter, known.module_filter);
    if (error) {
        tool_detach(&made->tool);
        stream_discard(&made->stream);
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
    tapvm_error *error = stream_close(&printer->stream);
    free(printer);
    return error;
}
