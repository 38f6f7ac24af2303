/* Builds and searches the listings of functions. */
#include "probes/core/listing.h"

#include <stdlib.h>
#include <string.h>

#include "probes/base/array.h"
#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/core/instrumenter.h"
#include "probes/core/misuse.h"

struct draft {
    tapvm_function *function;
    tapvm_error *error;
    uint32_t first_counter;
    ARRAY(uint32_t) block_starts;
    ARRAY(uint32_t) offsets;
    ARRAY(uint16_t) opcodes;
};

/* A language's slip here would otherwise become a wild read in every collection. NULL if none. */
static const char *find_slip(const struct draft *draft, const tapvm_instruction *instruction,
                             uint32_t counter)
{
    const tapvm_unit *unit = draft->function->unit;
    size_t count = draft->offsets.count;
    if (!has_opcode(unit->instrumenter, instruction->opcode))
        return "its opcode does not point into the language's table";
    if (counter >= unit->counter_count)
        return "its counter is not below the unit's counter_count";
    bool is_in_order = count == 0
                           ? draft->block_starts.count == 0 || counter > draft->first_counter
                           : instruction->offset > draft->offsets.items[count - 1] &&
                                 counter >= draft->first_counter + draft->block_starts.count - 1;
    return is_in_order ? NULL : "the language's offsets or counters are out of order";
}

/* The empty block that counts a function's calls. */
static bool add_entry_block(struct draft *draft, uint32_t counter)
{
    draft->first_counter = counter;
    if (draft->block_starts.count > 0 || counter >= draft->function->unit->counter_count)
        draft->error = usage_error("%s: only a function's first block may be visited without an "
                                   "instruction, and it needs a counter",
                                   tapvm_function_name(draft->function));
    else if (!ARRAY_PUSH(&draft->block_starts, 0))
        draft->error = error_out_of_memory();
    return !draft->error;
}

static bool add_instruction(void *data, const tapvm_instruction *instruction, uint32_t counter)
{
    struct draft *draft = data;
    if (!instruction)
        return add_entry_block(draft, counter);
    const char *slip = find_slip(draft, instruction, counter);
    if (slip) {
        draft->error = usage_error("%s+0x%x: %s", tapvm_function_name(draft->function),
                                   instruction->offset, slip);
        return false;
    }
    if (draft->block_starts.count == 0)
        draft->first_counter = counter;

    bool fits = true;
    while (fits && draft->first_counter + draft->block_starts.count <= counter)
        fits = ARRAY_PUSH(&draft->block_starts, (uint32_t)draft->offsets.count);
    size_t opcode = opcode_index(draft->function->unit->instrumenter, instruction->opcode);
    fits = fits && ARRAY_PUSH(&draft->offsets, instruction->offset) &&
           ARRAY_PUSH(&draft->opcodes, (uint16_t)opcode);
    if (!fits)
        draft->error = error_out_of_memory();
    return fits;
}

static uint32_t find_call_block(const tapvm_function *function, const struct listing *listing)
{
    const tapvm_runtime *runtime = &function->unit->instrumenter->runtime;
    uint32_t offset =
        runtime->call_offset ? runtime->call_offset(function->unit->data, function->index) : 0;
    uint32_t instruction;
    return offset && listing_find(listing, offset, &instruction)
               ? listing_block_of(listing, instruction)
               : 0;
}

/*
 * The framework knows no jump's target, so a language must say which block counts the calls of a
 * function that has one. Those without a tapvm_runtime may be older than this rule.
 */
static tapvm_error *check_call_block(const struct draft *draft)
{
    const tapvm_instrumenter *instrumenter = draft->function->unit->instrumenter;
    const tapvm_runtime *runtime = &instrumenter->runtime;
    bool starts_empty = draft->block_starts.count > 1 && draft->block_starts.items[1] == 0;
    if (starts_empty || !runtime->size || runtime->call_offset ||
        runtime->ignores & TAPVM_NEEDS_COUNTS)
        return NULL;
    for (size_t i = 0; i < draft->opcodes.count; i++)
        if (instrumenter->language.opcodes[draft->opcodes.items[i]].traits &
            (TAPVM_TRAIT_BRANCH | TAPVM_TRAIT_LOOP))
            return usage_error(
                "%s may jump to its first block, whose runs count as calls; visit a NULL "
                "instruction first, or give the runtime a call_offset",
                tapvm_function_name(draft->function));
    return NULL;
}

/* NULL without memory. */
static struct listing *pack(const struct draft *draft)
{
    size_t count = draft->offsets.count;
    size_t blocks = draft->block_starts.count;
    struct listing *listing = malloc(sizeof *listing + (blocks + 1 + count) * sizeof(uint32_t) +
                                     count * sizeof(uint16_t));
    if (!listing)
        return NULL;
    *listing = (struct listing){.instruction_count = (uint32_t)count};
    listing->block_count = (uint32_t)blocks;
    listing->first_counter = draft->first_counter;
    listing->block_starts = (uint32_t *)(listing + 1);
    listing->offsets = listing->block_starts + blocks + 1;
    listing->opcodes = (uint16_t *)(listing->offsets + count);
    listing->block_starts[blocks] = (uint32_t)count;
    if (count) {
        memcpy(listing->block_starts, draft->block_starts.items, blocks * sizeof(uint32_t));
        memcpy(listing->offsets, draft->offsets.items, count * sizeof(uint32_t));
        memcpy(listing->opcodes, draft->opcodes.items, count * sizeof(uint16_t));
    }
    listing->call_block = find_call_block(draft->function, listing);
    return listing;
}

static tapvm_error *build(tapvm_function *function, struct listing **listing)
{
    const tapvm_unit *unit = function->unit;
    struct draft draft = {.function = function};
    tapvm_error *error = unit->instrumenter->language.visit_code(unit->data, function->index,
                                                                 add_instruction, &draft);
    if (!error && !draft.error)
        draft.error = check_call_block(&draft);
    if (draft.error && tapvm_error_kind_of(draft.error) == TAPVM_ERROR_USAGE)
        misuse_note(unit->instrumenter, error_copy(draft.error));
    if (error)
        tapvm_error_free(draft.error);
    else
        error = draft.error;

    *listing = error ? NULL : pack(&draft);
    if (!error && !*listing)
        error = error_out_of_memory();
    free(draft.block_starts.items);
    free(draft.offsets.items);
    free(draft.opcodes.items);
    return error;
}

tapvm_error *listing_of(tapvm_function *function, const struct listing **listing)
{
    struct listing *made = NULL, *none = NULL;
    tapvm_error *error = function->listing ? NULL : build(function, &made);
    if (made && atomic_compare_exchange_strong(&function->listing, &none, made))
        misuse_claim_counters(function, made);
    else
        free(made);
    *listing = function->listing;
    return error;
}

static bool keeps_instructions(const struct listing *listing, const struct listing *old)
{
    for (uint32_t i = 0, at; i < old->instruction_count; i++)
        if (!listing_find(listing, old->offsets[i], &at) || listing->opcodes[at] != old->opcodes[i])
            return false;
    return true;
}

tapvm_error *listing_renew(tapvm_function *function)
{
    struct listing *made, *old = function->listing;
    tapvm_error *error = build(function, &made);
    if (!made)
        return error;
    made->older = old;
    made->rewritten_ns = keeps_instructions(made, old) ? old->rewritten_ns : now_ns();
    function->listing = made;
    misuse_claim_counters(function, made);
    return NULL;
}

void listing_free(struct listing *listing)
{
    for (struct listing *older; listing; listing = older) {
        older = listing->older;
        free(listing);
    }
}

/* How many of the ascending `values` are at most `limit`. */
static uint32_t count_up_to(const uint32_t *values, uint32_t count, uint32_t limit)
{
    return PARTITION_POINT(i, count, values[i] <= limit);
}

bool listing_find(const struct listing *listing, uint32_t offset, uint32_t *instruction)
{
    uint32_t count = count_up_to(listing->offsets, listing->instruction_count, offset);
    *instruction = count - 1;
    return count > 0 && listing->offsets[count - 1] == offset;
}

uint32_t listing_block_of(const struct listing *listing, uint32_t instruction)
{
    return count_up_to(listing->block_starts, listing->block_count, instruction) - 1;
}
