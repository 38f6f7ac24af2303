/*
 * A language whose one instruction takes a value of its own and a number. It runs that once, and
 * then replaces it with another, on the next line.
 */
#include <stdio.h>
#include <string.h>
#include <tapvm/language.h>

static const tapvm_opcode opcodes[] = {{.name = "old"}, {.name = "new", .number = 1}};
static tapvm_instruction instruction = {.opcode = opcodes, .input_count = 2};

static void describe(void *unit, uint32_t function, unsigned wanted, tapvm_function_info *info)
{
    (void)unit, (void)function;
    info->has_body = true;
    info->name = wanted & TAPVM_WANT_NAME ? strdup("paint") : NULL;
}

static tapvm_error *visit_code(void *unit, uint32_t function, tapvm_code_visitor *visit, void *data)
{
    (void)unit, (void)function;
    visit(data, &instruction, 0);
    return NULL;
}

static void invalidate(void *unit, uint32_t function, const char *cause)
{
    (void)unit, (void)function, (void)cause;
}

static tapvm_source locate(void *unit, uint32_t function, uint32_t offset)
{
    (void)unit, (void)function, (void)offset;
    return (tapvm_source){.file = "picture", .line = 1 + instruction.opcode->number};
}

static bool read_operand(const tapvm_frame *frame, uint32_t index, tapvm_value *value)
{
    (void)frame;
    *value = (tapvm_value){.type = index ? TAPVM_EXTERNREF : TAPVM_I32, .i64 = 7};
    return index < 2;
}

static bool format_value(const tapvm_frame *frame, const tapvm_value *value, char *text,
                         size_t size)
{
    (void)frame;
    return value->type == TAPVM_EXTERNREF && snprintf(text, size, "<red\033>") > 0;
}

static void change(void *data)
{
    (void)data;
    instruction.opcode++;
}

int main(void)
{
    static const tapvm_language language = {.size = sizeof language,
                                            .name = "Changing",
                                            .opcodes = opcodes,
                                            .opcode_count = 2,
                                            .describe = describe,
                                            .visit_code = visit_code,
                                            .invalidate = invalidate,
                                            .locate = locate,
                                            .read_operand = read_operand,
                                            .format_value = format_value};
    tapvm_unit_options options = {
        .size = sizeof options, .name = "changing", .function_count = 1, .counter_count = 1};
    tapvm_instrumenter *instrumenter;
    tapvm_unit *unit;
    tapvm_counters *counters;
    if (tapvm_instrumenter_new(&language, NULL, &instrumenter) ||
        tapvm_unit_load(instrumenter, &options, &unit) || tapvm_counters_new(unit, 1, &counters))
        return 1;
    tapvm_frame frame = {.function = tapvm_unit_function(unit, 0), .instruction = &instruction};
    tapvm_function_begin_counting(frame.function);
    __atomic_store_n(tapvm_counters_array(counters, TAPVM_INTERPRETED), 1, __ATOMIC_RELAXED);
    return tapvm_fire_enter(&frame) || tapvm_function_relist(frame.function, change, NULL);
}
