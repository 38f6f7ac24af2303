/* Builds capture programs, and reads those that a tracer sends. Both go through the same checks. */
#include "probes/capture/capture_program.h"

#include "probes/base/array.h"
#include "probes/base/error.h"
#include "probes/base/hash.h"
#include "probes/base/json.h"
#include "probes/base/text.h"

#define OP_ROW(name, operands) {#name, operands},
static const struct {
    const char *name;
    unsigned operand_count;
} OPS[] = {CAPTURE_OPS(OP_ROW)};

uint32_t capture_parameter_named(const char *name)
{
    char spelt[TAPVM_USDT_MAX_TEXT];
    size_t size = strnlen(name, sizeof spelt - 1);
    text_underscored(spelt, name, size);
    return checksum_bytes(spelt, size) | 0xc0000000U;
}

static bool has_valid_number(struct capture_step step)
{
    switch (step.op) {
    case CAPTURE_argument:
    case CAPTURE_result:
    case CAPTURE_string:
        return step.n >= 0 && step.n <= UINT32_MAX;
    case CAPTURE_frame:
        return step.n == 0 || step.n == 1;
    case CAPTURE_load:
    case CAPTURE_cast:
        return step.n >= 0 && step.n < CAPTURE_SCALAR_COUNT;
    case CAPTURE_field:
        return step.n >= 64 && step.n / 64 + step.n % 64 <= 64;
    default:
        return true;
    }
}

tapvm_error *capture_add_step(struct capture_program *program, struct capture_step step,
                              uint8_t *index)
{
    if (step.op >= CAPTURE_OP_COUNT)
        return usage_error("a capture program has an unknown step");
    unsigned operand_count = OPS[step.op].operand_count;
    step.a = operand_count > 0 ? step.a : 0;
    step.b = operand_count > 1 ? step.b : 0;
    if (!has_valid_number(step) ||
        (operand_count && (step.a >= program->step_count || step.b >= program->step_count)))
        return usage_error("a capture program has a bad '%s' step", OPS[step.op].name);
    step.is_late = step.op == CAPTURE_result || step.op == CAPTURE_later ||
                   (step.op == CAPTURE_frame && step.n) ||
                   (operand_count > 0 && program->steps[step.a].is_late) ||
                   (operand_count > 1 && program->steps[step.b].is_late);

    for (*index = 0; *index < program->step_count; ++*index) {
        const struct capture_step *old = &program->steps[*index];
        if (old->op == step.op && old->a == step.a && old->b == step.b && old->n == step.n)
            return NULL;
    }
    if (program->step_count == CAPTURE_MAX_STEPS)
        return tapvm_error_new(TAPVM_ERROR_LIMIT,
                               "reading these values takes over %d steps; ask for fewer",
                               CAPTURE_MAX_STEPS);
    program->steps[program->step_count++] = step;
    return NULL;
}

tapvm_error *capture_add_output(struct capture_program *program, uint8_t step, uint16_t label)
{
    if (step >= program->step_count)
        return usage_error("a capture program has a value that no step gives");
    if (program->output_count == TAPVM_USDT_MAX_CAPTURED)
        return tapvm_error_new(TAPVM_ERROR_LIMIT, "an event has at most %d values; ask for fewer",
                               TAPVM_USDT_MAX_CAPTURED);
    program->outputs[program->output_count++] = (struct capture_output){step, label};
    return NULL;
}

json_t *capture_program_json(const struct capture_program *program)
{
    json_t *steps = json_array(), *values = json_array();
    for (size_t i = 0; i < program->step_count; i++) {
        const struct capture_step *step = &program->steps[i];
        steps = with_item(
            steps, json_pack("[siiI]", OPS[step->op].name, step->a, step->b, (json_int_t)step->n));
    }
    for (size_t i = 0; i < program->output_count; i++)
        values = with_item(values,
                           json_pack("[ii]", program->outputs[i].step, program->outputs[i].label));
    return json_pack("{so so sb}", "steps", steps, "values", values, "stack", program->wants_stack);
}

static tapvm_error *parse_step(json_t *json, struct capture_program *program)
{
    const char *name;
    json_int_t a, b, n;
    if (json_unpack(json, "[sIII!]", &name, &a, &b, &n) != 0 || (uint64_t)(a | b) > UINT8_MAX)
        return usage_error("a capture program's step is not [op, a, b, n]");
    struct capture_step step = {.a = (uint8_t)a, .b = (uint8_t)b, .n = n};
    while (step.op < CAPTURE_OP_COUNT && strcmp(OPS[step.op].name, name) != 0)
        step.op++;
    uint8_t expected = program->step_count, index = 0;
    tapvm_error *error = capture_add_step(program, step, &index);
    return error || index == expected ? error : usage_error("a capture program repeats a step");
}

static tapvm_error *parse_output(json_t *json, struct capture_program *program)
{
    json_int_t step, label;
    if (json_unpack(json, "[II!]", &step, &label) != 0 || (uint64_t)step > UINT8_MAX ||
        (uint64_t)label > UINT16_MAX)
        return usage_error("a capture program's value is not [step, label]");
    return capture_add_output(program, (uint8_t)step, (uint16_t)label);
}

tapvm_error *capture_program_parse(json_t *json, struct capture_program *program)
{
    json_t *steps, *values;
    int wants_stack = 0;
    if (json_unpack(json, "{so so s?b}", "steps", &steps, "values", &values, "stack",
                    &wants_stack) != 0 ||
        !json_is_array(steps) || !json_is_array(values))
        return usage_error("a capture program needs the lists 'steps' and 'values'");
    *program = (struct capture_program){.wants_stack = wants_stack};
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < json_array_size(steps); i++)
        error = parse_step(json_array_get(steps, i), program);
    for (size_t i = 0; !error && i < json_array_size(values); i++)
        error = parse_output(json_array_get(values, i), program);
    return error;
}
