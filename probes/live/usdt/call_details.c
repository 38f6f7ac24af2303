#include "probes/live/usdt/call_details.h"

#include "probes/base/array.h"
#include "probes/base/hash.h"
#include "probes/core/guest_stack.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/live/usdt/labels.h"
#include "probes/live/usdt/usdt_sites.h"

#include <string.h>
#include <sys/param.h>

const tapvm_runtime *runtime_of_frame(const tapvm_frame *frame)
{
    return instrumenter_runtime(
        unit_instrumenter(tapvm_function_unit(tapvm_frame_function(frame))));
}

struct capture_source call_source(const tapvm_frame *frame, bool has_returned, tapvm_value *values,
                                  size_t most)
{
    const tapvm_unit *unit = tapvm_function_unit(tapvm_frame_function(frame));
    struct capture_source source = {
        .guest.size = sizeof source.guest,
        .values = values,
        .format = instrumenter_language(unit_instrumenter(unit))->format_value,
        .frame = frame};
    const tapvm_runtime *runtime = runtime_of_frame(frame);
    if (runtime->view_call)
        runtime->view_call(frame, has_returned, &source.guest);
    uint32_t count = has_returned ? source.guest.result_count : source.guest.parameter_count;
    for (uint32_t i = 0; i < MIN(count, most); i++, source.value_count++)
        if (!(has_returned ? tapvm_frame_operand(frame, count - 1 - i, &values[i])
                           : tapvm_frame_local(frame, i, &values[i])))
            break;
    return source;
}

static struct tapvm_usdt_call memory_detail(const tapvm_guest_view *guest)
{
    return (struct tapvm_usdt_call){.size = sizeof(struct tapvm_usdt_call),
                                    .memory = (uintptr_t)guest->memory,
                                    .memory_bytes = guest->memory_bytes};
}

/* Returns how many there are. Go's end at the first that its frame lacks. */
static unsigned read_words(const struct capture_source *source, enum capture_op op,
                           unsigned long long words[static TAPVM_USDT_MAX_VALUES])
{
    unsigned count = 0;
    for (; count < TAPVM_USDT_MAX_VALUES; count++) {
        struct capture_register word = capture_read(source, op, count);
        if (source->guest.has_frame ? word.value.kind == TAPVM_USDT_NULL
                                    : count == source->value_count)
            break;
        words[count] = word.address;
    }
    return count;
}

struct tapvm_usdt_call call_detail(const tapvm_frame *frame)
{
    struct capture_source source = call_source(frame, false, NULL, 0);
    return memory_detail(&source.guest);
}

struct tapvm_usdt_call call_detail_on_entry(const tapvm_frame *frame)
{
    tapvm_value values[TAPVM_USDT_MAX_VALUES];
    struct capture_source source = call_source(frame, false, values, COUNT_OF(values));
    struct tapvm_usdt_call detail = memory_detail(&source.guest);
    detail.argument_count = read_words(&source, CAPTURE_argument, detail.arguments);
    return detail;
}

uint64_t call_detail_add_results(struct tapvm_usdt_call *detail, const tapvm_frame *frame)
{
    tapvm_value values[TAPVM_USDT_MAX_VALUES];
    struct capture_source source = call_source(frame, true, values, COUNT_OF(values));
    detail->memory_bytes = source.guest.memory_bytes;
    detail->result_count = read_words(&source, CAPTURE_result, detail->results);
    struct capture_register first = capture_read(&source, CAPTURE_result, 0);
    return first.value.kind == TAPVM_USDT_I32 ? first.value.bits : first.address;
}

struct tapvm_usdt_value value_detail(const tapvm_value *value)
{
    uint64_t halves[2] = {0};
    bool narrow = value->type == TAPVM_I32 || value->type == TAPVM_F32;
    memcpy(halves, value->v128, value->type == TAPVM_V128 ? 16 : narrow ? 4 : 8);
    return (struct tapvm_usdt_value){.low = halves[0], .high = halves[1], .type = value->type};
}

struct tapvm_usdt_frame frame_detail(tapvm_function *function, uint32_t offset)
{
    const struct tapvm_usdt_function *label = label_of(function);
    tapvm_source place = tapvm_function_source(function, offset);
    return (struct tapvm_usdt_frame){.name = label->short_name,
                                     .id = label->id,
                                     .file = usdt_resident(place.file ? place.file : ""),
                                     .line = place.line,
                                     .offset = offset};
}

uint64_t stack_detail(const tapvm_runtime *runtime, void *stack, struct tapvm_usdt_stack *detail)
{
    *detail = (struct tapvm_usdt_stack){.size = sizeof *detail};
    tapvm_caller callers[TAPVM_USDT_MAX_FRAMES] = {0};
    bool is_cut;
    if (runtime->read_stack && stack)
        detail->frame_count = runtime->read_stack(stack, callers, COUNT_OF(callers), &is_cut);
    uint64_t places[TAPVM_USDT_MAX_FRAMES][2] = {0};
    for (size_t i = 0; i < detail->frame_count; i++) {
        detail->frames[i] = frame_detail(callers[i].function, callers[i].offset);
        places[i][0] = detail->frames[i].id;
        places[i][1] = callers[i].offset;
    }
    /* bpftrace prints the keys of a map with a sign. */
    return hash_bytes_wide(places, detail->frame_count * sizeof *places) >> 1;
}

void places_detail(tapvm_stack_reader *read, void *stack, struct tapvm_usdt_capture *capture,
                   struct tapvm_usdt_place places[static TAPVM_USDT_MAX_PLACES])
{
    tapvm_place found[TAPVM_USDT_MAX_PLACES];
    bool is_cut = false;
    size_t count = stack_read_places(read, stack, found, COUNT_OF(found), &is_cut);
    *capture = (struct tapvm_usdt_capture){.size = sizeof *capture +
                                                   TAPVM_USDT_MAX_PLACES * sizeof *places,
                                           .values_offset = sizeof *capture,
                                           .places_offset = sizeof *capture,
                                           .place_count = (unsigned char)count,
                                           .is_stack_cut = is_cut};
    for (size_t i = 0; i < count; i++)
        places[i] = (struct tapvm_usdt_place){found[i].id, found[i].offset, found[i].tier};
}
