#include "probes/live/usdt/guest_ends.h"

#include "probes/base/array.h"
#include "probes/live/usdt/labels.h"
#include "probes/live/usdt/usdt_sites.h"

#include <tapvm/usdt.h>

struct end_detail {
    struct tapvm_usdt_capture capture;
    struct tapvm_usdt_place places[TAPVM_USDT_MAX_PLACES];
};

static const char *cause_of(const struct guest_end *end)
{
    switch (tapvm_error_kind_of(end->error)) {
    case TAPVM_ERROR_TRAP:
        return "trap";
    case TAPVM_ERROR_EXIT:
        return "exit";
    case TAPVM_ERROR_KILLED:
        return end->interrupt_cause ? end->interrupt_cause : "kill";
    default:
        return "error";
    }
}

void guest_end_fire(const struct guest_end *end)
{
    if (!tapvm_guest__exit_semaphore)
        return;
    struct code_place places[TAPVM_USDT_MAX_PLACES];
    bool is_cut = false;
    size_t count = end->stack ? end->stack(end->store, places, COUNT_OF(places), &is_cut) : 0;
    struct end_detail detail = {.capture = {.size = sizeof detail,
                                            .values_offset = offsetof(struct end_detail, places),
                                            .places_offset = offsetof(struct end_detail, places),
                                            .place_count = (unsigned char)count,
                                            .is_stack_cut = is_cut}};
    for (size_t i = 0; i < count; i++)
        detail.places[i] =
            (struct tapvm_usdt_place){places[i].id, places[i].offset, places[i].tier};
    bool is_exit = tapvm_error_kind_of(end->error) == TAPVM_ERROR_EXIT;
    int64_t code = is_exit ? tapvm_error_exit_status(end->error) : 0;
    usdt_fire_guest__exit(module_argument(end->unit), cause_of(end), (uint64_t)code,
                          tapvm_error_message(end->error), &detail);
}
