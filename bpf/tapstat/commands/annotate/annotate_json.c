/* Writes a report of `annotate` as one line of JSON, with a row for each function. */
#include "bpf/tapstat/commands/annotate/annotate_formats.h"

/* Takes over both. NULL if either is, or without memory. */
static json_t *appended(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *steps_json(const struct annotation *annotation, const struct annotated_line *line)
{
    json_t *array = json_array();
    for (uint32_t i = 0; array && i < line->step_count; i++) {
        const struct annotated_step *step = &annotation->steps[line->first_step + i];
        char immediates[IMMEDIATES_TEXT_SIZE];
        const char *opcode = annotated_step_text(annotation, step, immediates);
        array = appended(array,
                         json_pack("{sI ss ss sI sI}", "offset", (json_int_t)step->offset, "opcode",
                                   opcode, "immediates", immediates, "count",
                                   (json_int_t)step->count, "samples", (json_int_t)step->samples));
    }
    return array;
}

static json_t *line_json(const struct annotate_report *report, const struct annotation *annotation,
                         const struct annotated_line *line)
{
    json_t *code = report->with_instructions ? steps_json(annotation, line) : NULL;
    if (report->with_instructions && !code)
        return NULL;
    const struct source_text *text =
        line->file ? source_text_of(report->texts, annotation->function->pid, line->file) : NULL;
    char *source = text ? source_line(text, line->line) : NULL;
    json_t *object =
        json_pack("{ss sI sI sI sI ss* so*}", "file", line->file ? line->file : "unknown", "line",
                  (json_int_t)line->line, "executions", (json_int_t)line->executions,
                  "instructions", (json_int_t)line->instructions, "samples",
                  (json_int_t)line->samples, "text", source, "code", code);
    free(source);
    return object;
}

struct json_report {
    const struct annotate_report *report;
    tapvm_error **error; /* for a failure that is no want of memory */
};

static json_t *function_json(const void *context, size_t index)
{
    const struct json_report *writing = context;
    const struct counted_function *function = writing->report->functions[index];
    struct annotation annotation;
    *writing->error = annotation_make(function, &annotation);
    json_t *lines = *writing->error ? NULL : json_array();
    for (size_t i = 0; lines && i < annotation.lines.count; i++)
        lines =
            appended(lines, line_json(writing->report, &annotation, &annotation.lines.items[i]));
    json_t *row =
        json_pack("{ss ss* ss sI sI sI so}", "function", function->name, "source_name",
                  function->source_name, "module", function->key.module, "calls",
                  (json_int_t)annotation.calls, "instructions", (json_int_t)function->instructions,
                  "samples", (json_int_t)function->samples, "lines", lines);
    annotation_free(&annotation);
    return row;
}

tapvm_error *annotate_write_json(const struct annotate_report *report, FILE *file)
{
    const struct window *window = report->window;
    json_t *head =
        json_pack("{sI sI sI sI sI sI}", "total", (json_int_t)report->instructions, "other",
                  (json_int_t)report->other, "samples", (json_int_t)report->samples, "lost",
                  (json_int_t)window->lost, "duration_ns", (json_int_t)window->duration_ns,
                  "unix_ns", (json_int_t)window->unix_ns);
    tapvm_error *cause = NULL;
    tapvm_error *error = output_json_report(file, head, report->function_count, function_json,
                                            &(struct json_report){report, &cause});
    if (!cause)
        return error;
    tapvm_error_free(error);
    return cause;
}
