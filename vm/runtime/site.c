/* Fires the events of probed sites, pairs each return with its enter, and shows frames to tools. */
#include "vm/runtime/site.h"

#include <stdlib.h>

#include "probes/base/error.h"
#include "vm/runtime/depth.h"
#include "vm/runtime/trap.h"
#include "vm/state/instance.h"

struct open_site {
    tapvm_frame event;
    tapvm_instruction instruction; /* a copy, since the return may fire from another version */
    struct frame *frame;
    struct open_site *outer;

    /* Where the operands are described. NULL between events, and while unwinding. */
    const struct site *site;
    const struct site_table *table;
    /* Tools read operands in order, so remember the last one's node. */
    uint32_t cursor_index, cursor_node;
};

uint8_t *site_needs_of_steps(struct function *function, const struct wasm_step *steps, size_t count,
                             bool wants_all)
{
    uint8_t *needs = malloc(count);
    for (size_t i = 0; needs && i < count; i++) {
        tapvm_instruction instruction = wasm_step_describe(function->module->wasm, &steps[i]);
        needs[i] = wants_all ? TAPVM_NEEDS_ENTER | TAPVM_NEEDS_RETURN
                             : tapvm_instruction_needs(function->observed, &instruction);
    }
    return needs;
}

static void show_operands(struct open_site *open, const struct site_table *table,
                          const struct site *site)
{
    open->table = table;
    open->site = site;
    open->cursor_index = 0;
    open->cursor_node = site->top_type;
}

static void close_site(tapvm_store *store, struct open_site **link)
{
    struct open_site *open = *link;
    *link = open->outer;
    open->outer = store->spare_sites;
    store->spare_sites = open;
}

static tapvm_error *enter(struct frame *frame, const struct site_table *table,
                          const struct site *site, tapvm_tier tier)
{
    tapvm_store *store = frame->instance->store;
    struct open_site *open = store->spare_sites;
    if (open)
        store->spare_sites = open->outer;
    else
        open = malloc(sizeof(*open));
    if (!open)
        return error_out_of_memory();
    open->instruction = site->instruction;
    open->event.function = frame->function->observed;
    open->event.instruction = site->event == SITE_FUNCTION_ENTER ? NULL : &open->instruction;
    open->event.tier = tier;
    open->event.thread = atomic_load_explicit(&store->thread, memory_order_relaxed);
    open->event.data = open;
    open->frame = frame;
    open->outer = store->open_sites;
    store->open_sites = open;

    show_operands(open, table, site);
    tapvm_error *kill = tapvm_fire_enter(&open->event);
    open->site = NULL;
    if (kill || site->event == SITE_ENTER_ONLY)
        close_site(store, &store->open_sites);
    return kill;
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

static tapvm_error *leave(struct frame *frame, const struct site_table *table,
                          const struct site *site, tapvm_tier tier)
{
    tapvm_store *store = frame->instance->store;
    struct open_site *open = store->open_sites;
    if (!is_open(open, frame, site))
        return NULL;
    open->event.tier = tier;
    show_operands(open, table, site);
    uint32_t count = site->event == SITE_RETURN ? site->instruction.result_count
                                                : frame->function->signature->result_count;
    /* A branch returns before it runs, so its condition still lies on top of its values. */
    uint32_t above = site->instruction.opcode == &opcode_rows[OP_BR_IF];
    tapvm_value results[count + 1];
    for (uint32_t i = 0; i < count; i++)
        site_read_operand(&open->event, above + i, &results[count - 1 - i]);
    tapvm_error *kill = tapvm_fire_return(&open->event, results, count);
    close_site(store, &store->open_sites);
    return kill;
}

void site_fire(struct frame *frame, const struct site_table *table, uint32_t index, tapvm_tier tier)
{
    const struct site *site = &table->sites.items[index];
    bool is_return = site->event == SITE_RETURN || site->event == SITE_FUNCTION_RETURN;
    tapvm_error *kill =
        is_return ? leave(frame, table, site, tier) : enter(frame, table, site, tier);
    if (kill)
        unwind(frame->instance->store, kill);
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
        tapvm_fire_unwind(&store->open_sites->event, error);
        close_site(store, &store->open_sites);
    }
}

void open_sites_free(tapvm_store *store)
{
    for (struct open_site *open = store->spare_sites, *next; open; open = next) {
        next = open->outer;
        free(open);
    }
}

bool site_read_local(const tapvm_frame *event, uint32_t index, tapvm_value *value)
{
    const struct open_site *open = event->data;
    struct function *function = open->frame->function;
    if (!open->site || index >= function_local_count(function))
        return false;
    *value = slot_to_value(&open->frame->slots[index], function->local_types[index]);
    return true;
}

bool site_read_operand(const tapvm_frame *event, uint32_t index, tapvm_value *value)
{
    struct open_site *open = event->data;
    if (!open->site || index >= open->site->height)
        return false;
    if (index < open->cursor_index)
        show_operands(open, open->table, open->site);
    const struct type_node *nodes = open->table->types.items;
    for (; open->cursor_index < index; open->cursor_index++)
        open->cursor_node = nodes[open->cursor_node - 1].below;
    uint32_t slot = function_local_count(open->frame->function) + open->site->height - 1 - index;
    *value = slot_to_value(&open->frame->slots[slot], nodes[open->cursor_node - 1].type);
    return true;
}

uint32_t site_depth(const tapvm_frame *event)
{
    const struct open_site *open = event->data;
    return frame_depth(open->frame);
}
