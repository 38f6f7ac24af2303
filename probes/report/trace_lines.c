/* The lines of an instruction trace, as text and JSON. */
#include "probes/report/trace_lines.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/json.h"
#include "probes/base/quantity.h"
#include "probes/base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A stream cannot know its widest value. One that is wider shifts the rest of its own line. */
#define FUNCTION_COLUMNS 24
#define INSTRUCTION_COLUMNS 28
#define OPERAND_COLUMNS 28

#define OPERAND_TEXT_SIZE (sizeof "externref:" + VALUE_TEXT_SIZE)

static const char *operand_text(const struct trace_line *line, size_t index,
                                char text[static OPERAND_TEXT_SIZE])
{
    if (line->operand_texts && *line->operand_texts[index].text)
        return line->operand_texts[index].text;
    const tapvm_value *operand = &line->operands[index];
    char value[VALUE_TEXT_SIZE];
    snprintf(text, OPERAND_TEXT_SIZE, "%s:%s", type_name(operand->type),
             value_text(operand, value));
    return text;
}

static json_t *operands_json(const struct trace_line *line)
{
    json_t *array = json_array();
    for (size_t i = 0; i < line->operand_count; i++) {
        char text[OPERAND_TEXT_SIZE];
        array = with_item(array, output_json_text(operand_text(line, i, text)));
    }
    return array;
}

static json_t *integer_if(bool is_known, uint64_t number)
{
    return is_known ? json_integer((json_int_t)number) : NULL;
}

/* Only an access that is about to trap has a number that JSON's integers cannot hold. */
static json_t *unsigned_json(uint64_t number)
{
    return number <= INT64_MAX ? json_integer((json_int_t)number) : json_real((double)number);
}

static json_t *range_json(tapvm_range range)
{
    return range.bytes ? json_pack("{so so so*}", "address", unsigned_json(range.address), "bytes",
                                   unsigned_json(range.bytes), "memory",
                                   integer_if(range.memory, range.memory))
                       : NULL;
}

static json_t *line_json(const struct trace_line *line)
{
    const char *file = line->source.file;
    /* clang-format off */
    return json_pack("{sI so* sI so* sI so so* so sI so so so so* so* so* so* so*}",
                     "sequence", (json_int_t)line->sequence,
                     "time_ns", integer_if(line->has_time, line->time_ns),
                     "unix_ns", (json_int_t)line->unix_ns,
                     "pid", integer_if(line->pid, line->pid),
                     "thread", (json_int_t)line->thread,
                     "function", output_json_text(line->function),
                     "source_name", line->source_name ? output_json_text(line->source_name) : NULL,
                     "id", output_json_id(line->function_id),
                     "offset", (json_int_t)line->offset,
                     "opcode", output_json_text(line->opcode),
                     "immediates", output_json_text(line->immediates ? line->immediates : ""),
                     "operands", operands_json(line),
                     "operands_left_out", integer_if(line->operands_left_out, line->operands_left_out),
                     "read", range_json(line->read),
                     "written", range_json(line->written),
                     "file", file ? output_json_text(file) : NULL,
                     "line", integer_if(line->source.line, line->source.line));
    /* clang-format on */
}

/* Pads a column only when another follows, so that no line ends in spaces. */
struct pen {
    FILE *file;
    size_t columns; /* written in this column */
    bool is_out_of_memory;
};

static void put(struct pen *pen, const char *text)
{
    char *printable = text_printable(text, strlen(text));
    if (!printable) {
        pen->is_out_of_memory = true;
        return;
    }
    fputs(printable, pen->file);
    pen->columns += text_width(printable);
    free(printable);
}

static void end_column(struct pen *pen, size_t columns)
{
    fprintf(pen->file, "%*s", pen->columns < columns ? (int)(columns - pen->columns) + 1 : 1, "");
    pen->columns = 0;
}

static void put_operands(struct pen *pen, const struct trace_line *line)
{
    put(pen, line->operands_left_out ? "[..." : "[");
    for (size_t i = 0; i < line->operand_count; i++) {
        char text[OPERAND_TEXT_SIZE];
        if (i > 0 || line->operands_left_out)
            put(pen, " ");
        put(pen, operand_text(line, i, text));
    }
    put(pen, "]");
}

static void put_range(struct pen *pen, const char *verb, tapvm_range range)
{
    char text[64];
    if (range.bytes == 0)
        return;
    snprintf(text, sizeof text, " %s 0x%" PRIx64 "+%" PRIu64, verb, range.address, range.bytes);
    put(pen, text);
    if (range.memory == 0)
        return;
    snprintf(text, sizeof text, " of memory %" PRIu32, range.memory);
    put(pen, text);
}

static void put_line(struct pen *pen, const struct trace_line *line)
{
    fprintf(pen->file, "%8" PRIu64 " ", line->sequence);
    if (line->has_time)
        fprintf(pen->file, "%4" PRIu64 ".%06" PRIu64 " ", line->time_ns / NS_PER_S,
                line->time_ns % NS_PER_S / 1000);
    if (line->pid)
        fprintf(pen->file, "%7" PRIu32 " ", line->pid);
    fprintf(pen->file, "%7" PRIu32 "  ", line->thread);
    put(pen, shown_name(line->function, line->source_name));
    end_column(pen, FUNCTION_COLUMNS);
    fprintf(pen->file, "0x%06" PRIx32 "  ", line->offset);
    put(pen, line->opcode);
    if (line->immediates && *line->immediates) {
        put(pen, " ");
        put(pen, line->immediates);
    }
    bool has_operands = line->operand_count || line->operands_left_out;
    if (has_operands || line->source.file)
        end_column(pen, INSTRUCTION_COLUMNS);
    if (has_operands)
        put_operands(pen, line);
    put_range(pen, "reads", line->read);
    put_range(pen, "writes", line->written);
    if (line->source.file) {
        end_column(pen, OPERAND_COLUMNS);
        put(pen, line->source.file);
        if (line->source.line)
            fprintf(pen->file, ":%" PRIu32, line->source.line);
    }
    fputc('\n', pen->file);
}

tapvm_error *trace_write_line(const struct trace_line *line, enum format format, FILE *file)
{
    if (format == FORMAT_JSON)
        return output_json_line(file, line_json(line));
    struct pen pen = {.file = file};
    flockfile(file);
    put_line(&pen, line);
    funlockfile(file);
    return pen.is_out_of_memory ? error_out_of_memory() : NULL;
}

tapvm_error *trace_write_end(uint64_t events, uint64_t lost, enum format format, FILE *file)
{
    if (format == FORMAT_JSON)
        return output_json_line(
            file, json_pack("{sI sI}", "events", (json_int_t)events, "lost", (json_int_t)lost));
    char events_text[QUANTITY_TEXT_SIZE], lost_text[QUANTITY_TEXT_SIZE];
    fprintf(file, "%s event%s, %s lost\n", count_text(events, events_text), events == 1 ? "" : "s",
            count_text(lost, lost_text));
    return NULL;
}
