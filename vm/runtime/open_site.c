/* Fires a site's enter and its return, and shows its frame to tools. */
#include "vm/runtime/open_site.h"

#include "vm/runtime/depth.h"
#include "vm/state/instance.h"

static void show_operands(struct open_site *open, const struct site_table *table,
                          const struct site *site)
{
    open->table = table;
    open->site = site;
    open->cursor_index = 0;
    open->cursor_node = site->top_type;
}

static void show_frame(struct open_site *open, const struct site_visit *visit)
{
    const tapvm_store *store = visit->frame->instance->store;
    open->event.tier = visit->tier;
    open->event.thread = atomic_load_explicit(&store->thread, memory_order_relaxed);
    open->frame = visit->frame;
    show_operands(open, visit->table, visit->site);
}

tapvm_error *open_site_enter(struct open_site *open, const struct site_visit *visit)
{
    open->instruction = visit->site->instruction;
    open->event.function = visit->frame->function->observed;
    open->event.instruction = visit->site->event == SITE_FUNCTION_ENTER ? NULL : &open->instruction;
    open->event.data = open;
    open->instance = visit->frame->instance;
    open->function = visit->frame->function;
    open->keeps_locals = open->event.instruction ||
                         function_needs(visit->frame->function) & TAPVM_NEEDS_LOCALS_AT_RETURN;
    show_frame(open, visit);
    tapvm_error *kill = tapvm_fire_enter(&open->event);
    open->site = NULL;
    return kill;
}

tapvm_error *open_site_return(struct open_site *open, const struct site_visit *visit)
{
    const struct site *site = visit->site;
    show_frame(open, visit);
    uint32_t count = site->event == SITE_RETURN ? site->instruction.result_count
                                                : visit->frame->function->signature->result_count;
    /* A branch returns before it runs, so its condition still lies on top of its values. */
    uint32_t above = site->instruction.opcode == &opcode_rows[OP_BR_IF] ||
                     site->instruction.opcode == &opcode_rows[OP_BR_ON_NON_NULL];
    tapvm_value results[count + 1];
    for (uint32_t i = 0; i < count; i++)
        site_read_operand(&open->event, above + i, &results[count - 1 - i]);
    return tapvm_fire_return(&open->event, results, count);
}

tapvm_error *open_site_return_early(struct open_site *open, tapvm_tier tier)
{
    static const struct site without_operands = {.event = SITE_FUNCTION_RETURN};
    show_frame(open, &(struct site_visit){open->frame, NULL, &without_operands, tier});
    return tapvm_fire_return(&open->event, &(tapvm_value){0}, 0);
}

void open_site_unwind(struct open_site *open, const tapvm_error *error)
{
    open->site = NULL;
    open->is_unwinding = true;
    tapvm_fire_unwind(&open->event, error);
    open->is_unwinding = false;
}

/* Optimised code keeps them in registers, unless an observer of returns may want them. */
static bool has_locals(const struct open_site *open)
{
    if (!open->site && !(open->is_unwinding && open->keeps_locals))
        return false;
    bool is_function_end =
        open->site ? open->site->event == SITE_FUNCTION_RETURN : !open->event.instruction;
    return !is_function_end || function_needs(open->frame->function) & TAPVM_NEEDS_LOCALS_AT_RETURN;
}

bool site_read_local(const tapvm_frame *event, uint32_t index, tapvm_value *value)
{
    const struct open_site *open = event->data;
    if (!has_locals(open) || index >= function_local_count(open->frame->function))
        return false;
    *value = slot_to_value(&open->frame->slots[index], open->frame->function->local_types[index]);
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
    return open->is_go_call ? open->go_depth : frame_depth(open->frame);
}
