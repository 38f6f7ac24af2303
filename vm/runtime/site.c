/* Fires the events of probed sites, and pairs each return with its enter. */
#include "vm/runtime/site.h"

#include <stdlib.h>

#include "probes/base/error.h"
#include "vm/runtime/go_calls.h"
#include "vm/runtime/open_site.h"
#include "vm/runtime/trap.h"
#include "vm/state/instance.h"
#include "vm/upcalls.h"

uint8_t *site_needs_of_steps(struct function *function, const struct wasm_step *steps, size_t count,
                             bool wants_all)
{
    uint8_t *needs = malloc(count);
    for (size_t i = 0; needs && i < count; i++) {
        tapvm_instruction instruction = wasm_step_describe(function->module->wasm, &steps[i]);
        needs[i] = wants_all ? TAPVM_NEEDS_ENTER | TAPVM_NEEDS_RETURN
                             : tapvm_instruction_needs(function->observed, &instruction);
        if (go_resumes_at(function, &instruction))
            needs[i] |= TAPVM_NEEDS_ENTER;
    }
    return needs;
}

static void close_site(tapvm_store *store, struct open_site **link)
{
    struct open_site *open = *link;
    *link = open->outer;
    tapvm_frame_release(&open->event);
    open->outer = store->spare_sites;
    store->spare_sites = open;
}

static tapvm_error *open_new_site(const struct site_visit *visit)
{
    tapvm_store *store = visit->frame->instance->store;
    struct open_site *open = store->spare_sites;
    if (open)
        store->spare_sites = open->outer;
    else
        open = calloc(1, sizeof(*open));
    if (!open)
        return error_out_of_memory();
    open->outer = store->open_sites;
    store->open_sites = open;

    tapvm_error *kill = open_site_enter(open, visit);
    if (kill || visit->site->event == SITE_ENTER_ONLY)
        close_site(store, &store->open_sites);
    return kill;
}

static tapvm_error *enter(const struct site_visit *visit)
{
    tapvm_error *kill = NULL;
    if (visit->site->event == SITE_FUNCTION_ENTER) {
        if (go_calls_enter(visit, &kill))
            return kill;
    } else if (go_resumes_at(visit->frame->function, &visit->site->instruction)) {
        kill = go_calls_settle(visit);
    }
    return kill ? kill : open_new_site(visit);
}

/* False when the site was entered before anybody listened there. */
static bool is_open(const struct open_site *open, const struct frame *frame,
                    const struct site *site)
{
    if (!open || open->frame != frame)
        return false;
    if (site->event == SITE_FUNCTION_RETURN)
        return !open->event.instruction;
    return open->event.instruction && open->instruction.offset == site->instruction.offset;
}

static tapvm_error *leave(const struct site_visit *visit)
{
    tapvm_store *store = visit->frame->instance->store;
    if (!is_open(store->open_sites, visit->frame, visit->site))
        return visit->site->event == SITE_FUNCTION_RETURN ? go_calls_settle(visit) : NULL;
    tapvm_error *kill = open_site_return(store->open_sites, visit);
    close_site(store, &store->open_sites);
    return kill;
}

void site_fire(struct frame *frame, const struct site_table *table, uint32_t index, tapvm_tier tier)
{
    const struct site *site = &table->sites.items[index];
    const struct site_visit visit = {frame, table, site, tier};
    bool is_return = site->event == SITE_RETURN || site->event == SITE_FUNCTION_RETURN;
    tapvm_error *kill = is_return ? leave(&visit) : enter(&visit);
    if (kill)
        unwind(frame->instance->store, kill);
}

void open_sites_throw(const struct frame *frame, bool is_caught, const tapvm_error *error)
{
    tapvm_store *store = frame->instance->store;
    while (frame_has_open_sites(store, frame) &&
           (!is_caught || store->open_sites->event.instruction)) {
        open_site_unwind(store->open_sites, error);
        close_site(store, &store->open_sites);
    }
}

void open_sites_tail_call(const struct frame *frame, tapvm_tier tier)
{
    tapvm_store *store = frame->instance->store;
    while (frame_has_open_sites(store, frame)) {
        tapvm_error *kill = open_site_return_early(store->open_sites, tier);
        close_site(store, &store->open_sites);
        if (kill)
            unwind(store, kill);
    }
    safepoint_catch_up(store);
}

struct open_site **open_sites_after(const struct frame *frame, struct open_site **link)
{
    while (*link && (*link)->frame == frame)
        link = &(*link)->outer;
    return link;
}

void open_sites_keep(const struct frame *frame, struct open_site **link, bool function, bool call)
{
    while (*link && (*link)->frame == frame) {
        if ((*link)->event.instruction ? call : function)
            link = &(*link)->outer;
        else
            close_site(frame->instance->store, link);
    }
}

void open_sites_unwind(tapvm_store *store, const struct frame *boundary, const tapvm_error *error)
{
    while (store->open_sites && store->open_sites->frame > boundary) {
        open_site_unwind(store->open_sites, error);
        close_site(store, &store->open_sites);
    }
    go_calls_unwind(boundary->instance, error);
}

void open_sites_free(tapvm_store *store)
{
    for (struct open_site *open = store->spare_sites, *next; open; open = next) {
        next = open->outer;
        free(open);
    }
}
