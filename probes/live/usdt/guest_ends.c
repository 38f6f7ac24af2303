#include "probes/live/usdt/guest_ends.h"

#include "probes/base/large_stack.h"
#include "probes/live/usdt/backtrace_text.h"
#include "probes/live/usdt/call_details.h"
#include "probes/live/usdt/labels.h"
#include "probes/live/usdt/usdt_sites.h"

#include <string.h>
#include <tapvm/usdt.h>

struct end_detail {
    struct tapvm_usdt_capture capture;
    struct tapvm_usdt_place places[TAPVM_USDT_MAX_PLACES];
};

static const char *cause_of(const tapvm_guest_end *end)
{
    switch (tapvm_error_kind_of(end->error)) {
    case TAPVM_ERROR_TRAP:
        return "trap";
    case TAPVM_ERROR_EXCEPTION:
        return "exception";
    case TAPVM_ERROR_EXIT:
        return "exit";
    case TAPVM_ERROR_KILLED:
        return end->interrupt_cause ? end->interrupt_cause : "kill";
    default:
        return "error";
    }
}

/* Up to the first gap in it. */
static void backtrace_detail(const tapvm_error *error, struct end_detail *detail)
{
    uint32_t depth = 1;
    size_t count = 0;
    for (const tapvm_backtrace_frame *frame;
         count < TAPVM_USDT_MAX_PLACES && (frame = tapvm_error_frame(error, count)) &&
         (count == 0 || frame->depth + 1 == depth);
         depth = frame->depth)
        detail->places[count++] =
            (struct tapvm_usdt_place){frame->function_id, frame->offset, TAPVM_INTERPRETED};
    detail->capture.place_count = (unsigned char)count;
    detail->capture.is_stack_cut = depth > 1;
}

static uint64_t code_of(const tapvm_guest_end *end)
{
    bool is_exit = tapvm_error_kind_of(end->error) == TAPVM_ERROR_EXIT;
    return is_exit ? (uint64_t)(int64_t)tapvm_error_exit_status(end->error) : 0;
}

static bool is_failure(const tapvm_guest_end *end)
{
    return code_of(end) != 0 ||
           (strcmp(cause_of(end), "exit") != 0 && strcmp(cause_of(end), "signal") != 0);
}

static void fire_backtrace(void *data)
{
    const tapvm_guest_end *end = data;
    char text[TAPVM_USDT_MAX_BACKTRACE];
    backtrace_text(end, text);
    usdt_fire_guest__backtrace(module_argument(end->unit), cause_of(end), code_of(end),
                               tapvm_error_message(end->error), text);
}

void guest_end_fire(const tapvm_guest_end *end)
{
    /* Reading DWARF and demangling need more stack than a host's thread may have. */
    if (USDT_SEMAPHORE(guest__backtrace) && is_failure(end))
        call_on_large_stack(fire_backtrace, (void *)end);
    if (!USDT_SEMAPHORE(guest__exit))
        return;
    struct end_detail detail = {0};
    places_detail(end->read_stack, end->stack, &detail.capture, detail.places);
    if (!end->read_stack)
        backtrace_detail(end->error, &detail);
    usdt_fire_guest__exit(module_argument(end->unit), cause_of(end), code_of(end),
                          tapvm_error_message(end->error), &detail);
}
