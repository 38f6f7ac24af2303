/* The firing code of each probe that an engine's events feed. */
#include "probes/live/usdt/events.h"

#include "probes/base/array.h"
#include "probes/base/text.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/live/usdt/call_details.h"
#include "probes/live/usdt/compilations.h"
#include "probes/live/usdt/labels.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <tapvm/wasi_errno.h>

_Static_assert(offsetof(struct tapvm_usdt_instruction, selections) ==
                   sizeof(struct tapvm_usdt_count),
               "an instruction's detail starts like a count's");
_Static_assert(sizeof(struct tapvm_usdt_block) == sizeof(struct block_count) &&
                   offsetof(struct tapvm_usdt_block, instructions) ==
                       offsetof(struct block_count, instructions),
               "block__count passes on the framework's own array");

/* Written under the engines' lock; read by whichever thread collects. */
static _Atomic usdt_set count_receivers;

void events_send_counts_to(usdt_set probes)
{
    count_receivers = probes;
}

usdt_set events_count_receivers(void)
{
    return count_receivers;
}

static struct tapvm_usdt_count origin_detail(tapvm_function *function,
                                             const struct tapvm_usdt_function *label,
                                             uint32_t thread, tapvm_tier tier)
{
    const char *source = tapvm_function_source(function, TAPVM_WHOLE_FUNCTION).file;
    const char *language = tapvm_function_language(function);
    return (struct tapvm_usdt_count){.size = sizeof(struct tapvm_usdt_count),
                                     .name = label->name,
                                     .module = label->module,
                                     .source = usdt_resident(source ? source : "unknown"),
                                     .language = usdt_resident(language ? language : "unknown"),
                                     .name_length = label->name_length,
                                     .thread = thread,
                                     .tier = tier};
}

static void add_access(const tapvm_frame *frame, struct tapvm_usdt_instruction *detail)
{
    tapvm_unit *unit = tapvm_function_unit(tapvm_frame_function(frame));
    const tapvm_language *language = instrumenter_language(unit_instrumenter(unit));
    tapvm_range read = {0}, written = {0};
    if (language->locate_access)
        language->locate_access(frame, &read, &written);
    detail->read_memory = read.memory;
    detail->written_memory = written.memory;
    detail->read = (struct tapvm_usdt_range){read.address, read.bytes};
    detail->written = (struct tapvm_usdt_range){written.address, written.bytes};
}

static void add_operand_texts(const tapvm_frame *frame, struct tapvm_usdt_instruction *detail,
                              struct tapvm_usdt_text texts[static TAPVM_USDT_MAX_VALUES])
{
    tapvm_unit *unit = tapvm_function_unit(tapvm_frame_function(frame));
    if (!instrumenter_language(unit_instrumenter(unit))->format_value)
        return;
    detail->operand_texts = memset(texts, 0, TAPVM_USDT_MAX_VALUES * sizeof *texts);
    tapvm_value operand;
    for (uint32_t i = 0; i < detail->operand_count && tapvm_frame_operand(frame, i, &operand); i++)
        frame_value_text(frame, &operand, texts[i].text, sizeof texts[i].text);
}

void events_fire_instruction(const tapvm_frame *frame, uint64_t selections)
{
    tapvm_function *function = tapvm_frame_function(frame);
    const struct tapvm_usdt_function *label = label_of(function);
    const tapvm_instruction *instruction = tapvm_frame_instruction(frame);
    const tapvm_opcode *opcode = instruction->opcode;
    tapvm_source place = tapvm_function_source(function, instruction->offset);

    struct tapvm_usdt_instruction detail = {.selections = selections,
                                            .file = usdt_resident(place.file ? place.file : ""),
                                            .line = place.line,
                                            .column = place.column,
                                            .input_count = instruction->input_count};
    struct tapvm_usdt_count origin =
        origin_detail(function, label, tapvm_frame_thread(frame), tapvm_frame_tier(frame));
    memcpy(&detail, &origin, sizeof origin);
    detail.size = sizeof detail;
    detail.opcode = opcode->number;
    tapvm_function_immediates(function, instruction->offset, detail.immediates,
                              sizeof detail.immediates);
    tapvm_value operand;
    while (detail.operand_count < TAPVM_USDT_MAX_VALUES &&
           tapvm_frame_operand(frame, detail.operand_count, &operand))
        detail.operands[detail.operand_count++] = value_detail(&operand);
    struct tapvm_usdt_text texts[TAPVM_USDT_MAX_VALUES];
    add_operand_texts(frame, &detail, texts);
    if (opcode->traits & TAPVM_TRAIT_MEMORY)
        add_access(frame, &detail);
    tapvm_guest_view guest = call_source(frame, false, NULL, 0).guest;
    detail.memory = (uintptr_t)guest.memory;
    detail.memory_bytes = guest.memory_bytes;

    (selections ? usdt_fire_selected__instruction__enter : usdt_fire_instruction__enter)(
        opcode->name, label->short_name, instruction->offset, label->id, opcode->number, &detail);
}

static void on_instruction(void *data, const tapvm_frame *frame)
{
    (void)data;
    events_fire_instruction(frame, 0);
}

static void fire_blocks(const tapvm_counts *counts, const struct tapvm_usdt_function *label,
                        const struct tapvm_usdt_count *detail)
{
    size_t length;
    const struct block_count *blocks = counts_by_block(counts, &length);
    for (size_t i = 0; i < length; i += TAPVM_USDT_MAX_BLOCKS)
        usdt_fire_block__count(label->short_name, label->id, MIN(length - i, TAPVM_USDT_MAX_BLOCKS),
                               &blocks[i], detail);
}

static void on_counts(void *data, const tapvm_counts *counts)
{
    (void)data;
    usdt_set receivers = count_receivers;
    if (!receivers)
        return;
    const struct tapvm_usdt_function *label = label_of(counts->function);
    struct tapvm_usdt_count detail =
        origin_detail(counts->function, label, counts->thread, counts->tier);
    uint64_t instructions = 0;
    for (size_t i = 0; i < counts->opcode_count; i++) {
        const tapvm_opcode_count *row = &counts->opcodes[i];
        instructions += row->count;
        detail.opcode = row->opcode->number;
        if (receivers & USDT_BIT(instruction__count))
            usdt_fire_instruction__count(row->opcode->name, label->short_name, row->count,
                                         label->id, tier_name(counts->tier), &detail);
    }
    detail.opcode = 0;
    if (receivers & USDT_BIT(block__count))
        fire_blocks(counts, label, &detail);
    if (receivers & USDT_BIT(function__count))
        usdt_fire_function__count(label->short_name, label->id, counts->calls, instructions,
                                  &detail);
}

static void on_function_entry(void *data, const tapvm_frame *frame)
{
    (void)data;
    const struct tapvm_usdt_function *label = label_of(tapvm_frame_function(frame));
    struct tapvm_usdt_call detail = call_detail_on_entry(frame);
    usdt_fire_function__entry(label->short_name, label->id, tapvm_frame_depth(frame), &detail);
}

static void on_function_return(void *data, const tapvm_frame *frame, bool unwound,
                               uint64_t duration_ns)
{
    (void)data;
    const struct tapvm_usdt_function *label = label_of(tapvm_frame_function(frame));
    struct tapvm_usdt_call detail = call_detail(frame);
    if (!unwound)
        call_detail_add_results(&detail, frame);
    usdt_fire_function__return(label->short_name, label->id, tapvm_frame_depth(frame), unwound,
                               duration_ns, &detail);
}

static void on_function_dropped(void *data, const tapvm_frame *frame)
{
    (void)data;
    const struct tapvm_usdt_function *label = label_of(tapvm_frame_function(frame));
    usdt_fire_function__dropped(label->short_name, label->id);
}

static void on_hostcall_entry(void *data, const tapvm_hostcall *call)
{
    (void)data;
    tapvm_guest_view guest = hostcall_guest(call);
    struct tapvm_usdt_hostcall detail = {.size = sizeof detail,
                                         .thread = call->thread,
                                         .argument_count = (unsigned)call->argument_count,
                                         .memory = (uintptr_t)guest.memory,
                                         .memory_bytes = guest.memory_bytes};
    for (size_t i = 0; i < call->argument_count && i < TAPVM_USDT_MAX_VALUES; i++)
        detail.arguments[i] = value_detail(&call->arguments[i]);
    const struct tapvm_usdt_function *caller = label_of(call->caller);
    usdt_fire_hostcall__entry(call->name, call->module, caller->short_name, caller->id, &detail,
                              detail.memory);
}

uint64_t hostcall_result(const tapvm_hostcall *call)
{
    if (call->result_count == 0)
        return 0;
    const tapvm_value *result = &call->results[0];
    return result->type == TAPVM_I32 ? (uint64_t)(int64_t)result->i32 : value_detail(result).low;
}

static void on_hostcall_return(void *data, const tapvm_hostcall *call)
{
    (void)data;
    const struct tapvm_usdt_function *caller = label_of(call->caller);
    usdt_fire_hostcall__return(call->name, call->module, caller->short_name, caller->id,
                               hostcall_result(call), call->duration_ns);
}

/* NULL unless it is a WASI call that failed. */
static const char *error_name(const tapvm_hostcall *call)
{
#define ERROR_NAME(name) #name,
    static const char *const names[] = {TAPVM_WASI_ERRNOS(ERROR_NAME)};
    uint64_t error = hostcall_result(call);
    if (!error || (strcmp(call->module, "wasi_snapshot_preview1") != 0 &&
                   strcmp(call->module, "wasi_unstable") != 0 &&
                   strncmp(call->module, TAPVM_WASI_INTERFACE_PREFIX,
                           strlen(TAPVM_WASI_INTERFACE_PREFIX)) != 0))
        return NULL;
    return error <= COUNT_OF(names) ? names[error - 1] : "unknown";
}

static void on_hostcall_error(void *data, const tapvm_hostcall *call)
{
    (void)data;
    const char *error = error_name(call);
    if (!error)
        return;
    struct tapvm_usdt_stack stack;
    uint64_t stack_id = stack_detail(hostcall_runtime(call), hostcall_guest(call).stack, &stack);
    usdt_fire_hostcall__error(call->name, error, stack_id, &stack);
}

static void on_hostcall_failed(void *data, const tapvm_hostcall *call)
{
    (void)data;
    const char *error = error_name(call);
    if (!error)
        return;
    const struct tapvm_usdt_function *caller = label_of(call->caller);
    usdt_fire_hostcall__failed(call->name, error, caller->short_name, caller->id);
}

static void on_memory_grow(void *data, const tapvm_memory_growth *growth)
{
    (void)data;
    const struct tapvm_usdt_function *label = label_of(growth->function);
    usdt_fire_memory__grow(label->module, growth->old_bytes, growth->new_bytes, growth->granted,
                           label->short_name, label->id);
}

static void on_memory_grow_with_stack(void *data, const tapvm_memory_growth *growth)
{
    (void)data;
    struct tapvm_usdt_stack stack = {.size = sizeof stack};
    stack.frames[stack.frame_count++] = frame_detail(growth->function, growth->offset);
    for (size_t i = 0; i < growth->caller_count && stack.frame_count < TAPVM_USDT_MAX_FRAMES; i++)
        stack.frames[stack.frame_count++] =
            frame_detail(growth->callers[i].function, growth->callers[i].offset);
    usdt_fire_memory__grow__stack(label_of(growth->function)->module, growth->old_bytes,
                                  growth->new_bytes, growth->granted, &stack);
}

static void on_trap(void *data, const tapvm_error *trap, tapvm_function *function, uint32_t offset)
{
    (void)data;
    tapvm_source source = function ? tapvm_function_source(function, offset) : (tapvm_source){0};
    char place[PATH_MAX] = "";
    if (source.file)
        snprintf(place, sizeof place, "%.*s:%u",
                 (int)text_fitting_size(source.file, sizeof place - sizeof ":4294967295"),
                 source.file, source.line);
    const struct tapvm_usdt_function *label = label_of(function);
    usdt_fire_trap(tapvm_error_message(trap), label->short_name, label->id, offset, place);
}

static void on_unit_load(void *data, tapvm_unit *unit, uint64_t bytes, uint64_t duration_ns)
{
    (void)data;
    usdt_fire_module__load(module_argument(unit), bytes, tapvm_unit_function_count(unit),
                           duration_ns);
}

const struct feed FEEDS[] = {
    /* First, so that it hears of the code that the others invalidate. */
    {.probes = COMPILE_PROBES, .options = {.on_compilation = compilations_fire}},
    {.probes = COUNT_PROBES, .options = {.on_counts = on_counts}, .habits = TRACER_COLLECTS_OFTEN},
    {.probes = USDT_BIT(request__count), .habits = TRACER_RAISES_COUNTERS},
    {.probes = USDT_BIT(instruction__enter), .options = {.on_instruction = on_instruction}},
    {.probes = USDT_BIT(function__entry), .options = {.on_function_entry = on_function_entry}},
    {.probes = USDT_BIT(function__return),
     .options = {.on_function_return = on_function_return, .no_locals_at_return = true}},
    {.probes = USDT_BIT(function__dropped),
     .options = {.on_function_dropped = on_function_dropped}},
    {.probes = USDT_BIT(hostcall__entry), .options = {.on_hostcall_entry = on_hostcall_entry}},
    {.probes = USDT_BIT(hostcall__return), .options = {.on_hostcall_return = on_hostcall_return}},
    {.probes = USDT_BIT(hostcall__error), .options = {.on_hostcall_return = on_hostcall_error}},
    {.probes = USDT_BIT(hostcall__failed), .options = {.on_hostcall_return = on_hostcall_failed}},
    {.probes = USDT_BIT(memory__grow), .options = {.on_memory_grow = on_memory_grow}},
    {.probes = USDT_BIT(memory__grow__stack),
     .options = {.on_memory_grow = on_memory_grow_with_stack}},
    {.probes = USDT_BIT(trap), .options = {.on_trap = on_trap}},
    {.probes = USDT_BIT(module__load), .options = {.on_unit_load = on_unit_load}},
};
const size_t FEED_COUNT = COUNT_OF(FEEDS);
