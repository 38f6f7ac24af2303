/*
 * Go's assembler (cmd/internal/obj/wasm) numbers a function's places, but does not record where
 * they are. Most of that can be read from the code, which has this shape:
 *
 *     global.get 0  local.set 1                 SP
 *     block  loop                               to unwind, and to jump; either may be missing
 *     block … block
 *     local.get 0  br_table 0 0 1 2 2 2 …       for each place, the resume block that it is in
 *     end  BLOCK 0  end  BLOCK 1  …             a block ends where it jumps or calls
 *
 * A call pushes its own place + 1 as the return address. The prologue ends place 0. A `nop` ends
 * the place that stands for an inlined call. A place also ends, with no trace in the code, where
 * the instructions of one inlined function give way to another's. So a stretch of straight code
 * between two traces can have several places, and then its statements are dealt out evenly among
 * them, in order.
 */
#include "vm/symbols/go/go_layout.h"

#include <stdlib.h>

#include "vm/module/instruction.h"

#define SP_GLOBAL 0
#define PLACE_LOCAL 0
#define SP_LOCAL 1
#define MOST_PLACES_OF_GLUE 2 /* the code around an import or an export has no dispatch */

struct dispatch {
    uint32_t body_start;
    uint32_t labels_offset, label_count; /* without the default one; 0 if there is no dispatch */
};

static bool accept(const struct wasm_module *module, struct wasm_instruction *at,
                   enum opcode opcode, uint32_t index)
{
    if (at->opcode != opcode || at->index != index)
        return false;
    wasm_decode(module, at->next_offset, at);
    return true;
}

static bool labels_are_in_order(const struct wasm_module *module, struct dispatch dispatch,
                                uint32_t block_count)
{
    uint32_t block = 0, offset = dispatch.labels_offset;
    for (uint32_t place = 0; place <= dispatch.label_count; place++) {
        uint32_t label = wasm_next_label(module, &offset);
        if (label != block + (place > 0) && (label != block || place == dispatch.label_count))
            return false;
        block = label;
    }
    return block < block_count;
}

static const struct wasm_function *body_of(const struct go_program *program, uint32_t index)
{
    return &program->module->functions[program->module->imported[WASM_FUNCTION] + index];
}

static bool read_dispatch(const struct go_program *program, uint32_t index,
                          struct dispatch *dispatch)
{
    const struct wasm_module *module = program->module;
    const struct go_function *function = &program->records[index].function;
    *dispatch = (struct dispatch){.body_start = body_of(program, index)->code_offset};
    struct wasm_instruction at;
    wasm_decode(module, dispatch->body_start, &at);
    bool has_sp = accept(module, &at, OP_GLOBAL_GET, SP_GLOBAL) &&
                  accept(module, &at, OP_LOCAL_SET, SP_LOCAL);
    uint32_t block_count = 0;
    for (; at.opcode == OP_BLOCK || at.opcode == OP_LOOP; block_count++)
        wasm_decode(module, at.next_offset, &at);
    if (!has_sp || !accept(module, &at, OP_LOCAL_GET, PLACE_LOCAL) || at.opcode != OP_BR_TABLE)
        return (function->flags & GO_IS_ASSEMBLY) || function->place_count <= MOST_PLACES_OF_GLUE;
    dispatch->labels_offset = at.table.labels_offset;
    dispatch->label_count = at.table.count;
    wasm_decode(module, at.next_offset, &at);
    dispatch->body_start = at.next_offset;
    return at.opcode == OP_END && dispatch->label_count &&
           dispatch->label_count < function->place_count &&
           labels_are_in_order(module, *dispatch, block_count);
}

bool go_layout_fits(const struct go_program *program)
{
    struct dispatch dispatch;
    for (uint32_t i = 0; i < program->record_count; i++)
        if (!read_dispatch(program, i, &dispatch))
            return false;
    return true;
}

struct statement {
    uint32_t start;
    bool has_nop;
};

struct layout {
    const struct wasm_module *module;
    struct go_places *places;
    struct dispatch dispatch;
    uint64_t entry_pc;
    uint32_t next_place; /* the first that has no start yet */
    uint32_t block_end;  /* the first place of the next resume block */
    uint32_t return_place;
    bool has_return_address; /* which waits for its call */
    bool has_called;         /* in the last statement, which then ends the stretch */
    bool awaits_prologue;
    uint32_t depth;                     /* of blocks that are not resume blocks */
    struct wasm_instruction earlier[3]; /* the latest first */
    ARRAY(struct statement) stretch;
};

/* The last statement always gets the last place. */
static void deal_out(struct layout *layout, const struct statement *statements, size_t count,
                     uint32_t end_place)
{
    uint32_t place_count = end_place - layout->next_place;
    for (size_t i = 0; i < count; i++) {
        uint64_t left_for_others = (count - 1 - i) * (uint64_t)place_count / count;
        while (layout->next_place < end_place - left_for_others)
            layout->places->items[layout->next_place++].start = statements[i].start;
    }
}

/* The compiler has other uses for a `nop`, so they count only where each has an inlined call. */
static void end_stretch(struct layout *layout, uint32_t end_place)
{
    const struct statement *statements = layout->stretch.items;
    const struct go_place *places = layout->places->items;
    size_t count = layout->stretch.count, first = 0, nops = 0, call_sites = 0;
    for (size_t i = 0; i < count; i++)
        nops += statements[i].has_nop;
    for (uint32_t place = layout->next_place; place < end_place; place++)
        call_sites += places[place].is_call_site;
    for (size_t i = 0; nops == call_sites && i + 1 < count; i++) {
        if (!statements[i].has_nop)
            continue;
        uint32_t site = layout->next_place;
        while (!places[site].is_call_site)
            site++;
        /* A call in the last statement must keep its own place. */
        if (site + 1 == end_place)
            break;
        deal_out(layout, statements + first, i + 1 - first, site + 1);
        first = i + 1;
    }
    deal_out(layout, statements + first, count - first, end_place);
    layout->stretch.count = 0;
    layout->has_called = false;
}

static void enter_next_block(struct layout *layout)
{
    struct dispatch *dispatch = &layout->dispatch;
    if (layout->block_end == dispatch->label_count) {
        layout->block_end = layout->places->count;
        return;
    }
    uint32_t offset = dispatch->labels_offset, block = wasm_next_label(layout->module, &offset);
    do {
        dispatch->labels_offset = offset;
        layout->block_end++;
    } while (wasm_next_label(layout->module, &offset) == block);
}

static bool reads_sp(const struct wasm_instruction *at)
{
    return (at->opcode == OP_LOCAL_GET && at->index == SP_LOCAL) ||
           (at->opcode == OP_GLOBAL_GET && at->index == SP_GLOBAL);
}

static bool writes_sp(const struct wasm_instruction *at)
{
    return at->opcode == OP_GLOBAL_SET && at->index == SP_GLOBAL;
}

static bool pushes_return_address(const struct layout *layout, const struct wasm_instruction *at)
{
    const struct wasm_instruction *earlier = layout->earlier;
    return at->opcode == OP_I64_STORE && !at->memory.offset && earlier[0].opcode == OP_I64_CONST &&
           earlier[0].bits[0] >> GO_PLACE_BITS == layout->entry_pc >> GO_PLACE_BITS &&
           reads_sp(&earlier[1]) && writes_sp(&earlier[2]) &&
           (go_place(earlier[0].bits[0]) || layout->next_place == 0);
}

static bool ends_statement(const struct wasm_instruction *at)
{
    const struct opcode_effect *effect = &opcode_effects[at->opcode];
    if (at->opcode == OP_LOCAL_SET || at->opcode == OP_LOCAL_TEE)
        return at->index > SP_LOCAL;
    return at->opcode == OP_NOP || at->opcode == OP_END ||
           (effect->access_bytes && !effect->result_count);
}

/* False if the return address is not one that this block could have. */
static bool note_call(struct layout *layout, uint32_t offset)
{
    uint32_t after = layout->return_place;
    layout->has_return_address = false;
    if (after > layout->block_end || (after && after <= layout->next_place))
        return false;
    layout->places->items[after ? after - 1 : 0].call = offset;
    layout->has_called = after > 0;
    return true;
}

static bool begin_statement(struct layout *layout, uint32_t offset)
{
    return ARRAY_PUSH(&layout->stretch, (struct statement){.start = offset});
}

static enum go_state step(struct layout *layout, const struct wasm_instruction *at)
{
    bool is_last_of_statement = false;
    if (pushes_return_address(layout, at)) {
        if (layout->has_called) {
            end_stretch(layout, layout->return_place);
            if (!begin_statement(layout, at->offset))
                return GO_TOO_LARGE;
        }
        layout->return_place = go_place(layout->earlier[0].bits[0]);
        layout->has_return_address = true;
    } else if (opcode_is_call(at->opcode) && layout->has_return_address) {
        if (!note_call(layout, at->offset))
            return GO_REWRITTEN;
    } else if (opcode_opens_block(at->opcode)) {
        layout->depth++;
    } else if (at->opcode == OP_END && !layout->depth) {
        if (layout->has_called && layout->return_place != layout->block_end)
            return GO_REWRITTEN;
        /* The `end` alone is no statement to deal a place to. */
        if (layout->stretch.count > 1 &&
            layout->stretch.items[layout->stretch.count - 1].start == at->offset)
            layout->stretch.count--;
        end_stretch(layout, layout->block_end);
        if (layout->block_end == layout->places->count)
            layout->places->body_end = at->next_offset;
        else
            enter_next_block(layout);
        is_last_of_statement = true;
    } else if (writes_sp(at) && layout->awaits_prologue && !layout->depth) {
        layout->awaits_prologue = false;
        is_last_of_statement = layout->next_place == 0 && !layout->has_called;
        if (is_last_of_statement)
            end_stretch(layout, 1);
    } else {
        layout->depth -= at->opcode == OP_END;
        layout->stretch.items[layout->stretch.count - 1].has_nop |= at->opcode == OP_NOP;
        is_last_of_statement = !layout->depth && !layout->has_return_address && ends_statement(at);
        if (is_last_of_statement && layout->has_called)
            end_stretch(layout, layout->return_place);
    }
    return !is_last_of_statement || begin_statement(layout, at->next_offset) ? GO_USABLE
                                                                             : GO_TOO_LARGE;
}

enum go_state go_layout_places(const struct go_program *program, uint32_t index,
                               struct go_places *places)
{
    struct layout layout = {
        .module = program->module,
        .places = places,
        .entry_pc = (uint64_t)(GO_FIRST_TABLE_SLOT + index) << GO_PLACE_BITS,
    };
    if (!read_dispatch(program, index, &layout.dispatch))
        return GO_REWRITTEN;
    /* The code around an export calls from place 0, after its prologue. */
    layout.awaits_prologue =
        layout.dispatch.label_count && program->records[index].function.frame_bytes;
    enter_next_block(&layout);
    uint32_t offset = places->body_start = layout.dispatch.body_start;
    enum go_state state = begin_statement(&layout, offset) ? GO_USABLE : GO_TOO_LARGE;
    while (state == GO_USABLE && !places->body_end) {
        struct wasm_instruction at;
        if (offset == body_of(program, index)->end_offset) {
            state = GO_REWRITTEN;
            break;
        }
        wasm_decode(program->module, offset, &at);
        state = step(&layout, &at);
        memmove(layout.earlier + 1, layout.earlier, sizeof(layout.earlier) - sizeof(at));
        layout.earlier[0] = at;
        offset = at.next_offset;
    }
    free(layout.stretch.items);
    return state;
}
