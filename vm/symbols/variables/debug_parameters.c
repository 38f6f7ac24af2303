/*
 * Two sources say where a parameter is, and neither is enough. DWARF's location often holds only
 * after the prologue. The calling convention holds only until an optimiser drops a parameter, or
 * passes what a pointer points to in its place.
 *
 * So a parameter whose location is a wasm parameter at the entry is an anchor. The convention
 * places those between two anchors, if it accounts for exactly the wasm parameters between them,
 * and no two changes can have cancelled out. One without a location must also be one that the code
 * reads: callers pass anything for a parameter that is not used.
 */
#include "vm/symbols/variables/debug_parameters.h"

#include <dwarf.h>
#include <sys/param.h>

#include "vm/module/instruction.h"
#include "vm/symbols/debug_scopes.h"

#define MAX_SEARCHED_BYTES 65536 /* of a function's code, for the use of a parameter */

struct placing {
    struct debug_info *info;
    uint32_t function;
    Dwarf_Die *definition;
    const tapvm_signature *signature;
    struct parameters *found;
    bool has_hidden_result;
};

/* Whether the code reads those wasm parameters before it writes them. */
static bool are_used(const struct placing *placing, uint32_t slot, uint32_t count)
{
    const struct wasm_module *module = placing->info->module;
    const struct wasm_function *body = &module->functions[placing->function];
    uint32_t end = MIN(body->end_offset, body->code_offset + MAX_SEARCHED_BYTES);
    uint32_t unseen = (1U << count) - 1;
    struct wasm_instruction at = {.next_offset = body->code_offset};
    while (unseen && at.next_offset < end) {
        wasm_decode(module, at.next_offset, &at);
        bool is_write = at.opcode == OP_LOCAL_SET || at.opcode == OP_LOCAL_TEE;
        if ((!is_write && at.opcode != OP_LOCAL_GET) || at.index - slot >= count)
            continue;
        uint32_t bit = 1U << (at.index - slot);
        if (is_write && unseen & bit)
            return false;
        unseen &= ~bit;
    }
    return !unseen;
}

static bool fits(const struct passing *passing, const tapvm_type *types, uint32_t count)
{
    if (passing->is_unknown || passing->slot_count > count)
        return false;
    for (uint32_t i = 0; i < passing->slot_count; i++)
        if (types[i] != passing->slots[i].type &&
            !(passing->may_be_integer && types[i] == TAPVM_I64))
            return false;
    return true;
}

static void place(const struct placing *placing, struct parameter *parameter,
                  enum source_origin origin, const tapvm_type *types, uint32_t first)
{
    const struct passing *passing = &parameter->passing;
    tapvm_type pointer = wasm_pointer_type(placing->info->module);
    parameter->presence = passing->slot_count ? PRESENT : ABSENT;
    parameter->value.piece_count = passing->slot_count;
    for (uint32_t i = 0; i < passing->slot_count; i++)
        parameter->value.pieces[i] = (struct source_piece){
            passing->slots[i].offset, first + i, passing->slots[i].bytes, origin,
            .is_address = passing->is_indirect && types[first] == pointer};
}

/* Whether the parameters from `first` up to `end` take the wasm parameters in just that range. */
static bool run_fits(const struct placing *placing, uint32_t first, uint32_t end, uint32_t slot,
                     uint32_t end_slot)
{
    for (uint32_t i = first; i < end && slot <= end_slot; i++) {
        const struct passing *passing = &placing->found->items[i].passing;
        if (!fits(passing, placing->signature->parameters + slot, end_slot - slot))
            return false;
        slot += passing->slot_count;
    }
    return slot == end_slot;
}

static bool all_fit(const struct placing *placing)
{
    return run_fits(placing, 0, placing->found->count, 0, placing->signature->parameter_count);
}

/* One parameter may have become several, while another went. */
static bool may_have_shifted(const struct placing *placing, uint32_t first, uint32_t end)
{
    bool has_indirect = false, has_absent = false;
    for (uint32_t i = first; i < end; i++) {
        const struct parameter *parameter = &placing->found->items[i];
        enum type_kind kind = type_describe(placing->info, parameter->value.type).kind;
        bool is_absent = parameter->presence == ABSENT && parameter->passing.slot_count;
        if (is_absent && (kind == TYPE_POINTER || kind == TYPE_REFERENCE))
            return true;
        has_indirect |= parameter->passing.is_indirect;
        has_absent |= is_absent;
    }
    return has_indirect && has_absent;
}

static void place_run(const struct placing *placing, uint32_t first, uint32_t end, uint32_t slot,
                      uint32_t end_slot)
{
    if (!run_fits(placing, first, end, slot, end_slot) || may_have_shifted(placing, first, end))
        return;
    for (uint32_t i = first; i < end; i++) {
        struct parameter *parameter = &placing->found->items[i];
        if (parameter->presence != ABSENT || are_used(placing, slot, parameter->passing.slot_count))
            place(placing, parameter, SOURCE_PARAMETER, placing->signature->parameters, slot);
        slot += parameter->passing.slot_count;
    }
}

static bool share_a_slot(const struct source_value *a, const struct source_value *b)
{
    for (uint32_t i = 0; i < a->piece_count; i++)
        for (uint32_t j = 0; j < b->piece_count; j++)
            if (a->pieces[i].start == b->pieces[j].start)
                return true;
    return false;
}

/* After `a = b`, both have b's location, and only the convention can say whose it is. */
static void drop_assigned(const struct placing *placing)
{
    struct parameter *items = placing->found->items;
    bool is_assigned[COUNT_OF(placing->found->items)] = {0}, is_unchanged = all_fit(placing);
    for (uint32_t i = 0, slot = 0; i < placing->found->count; slot += items[i++].passing.slot_count)
        for (uint32_t j = 0; j < placing->found->count; j++)
            is_assigned[i] |= i != j && items[i].presence == PRESENT &&
                              items[j].presence == PRESENT &&
                              share_a_slot(&items[i].value, &items[j].value) &&
                              !(is_unchanged && items[i].value.pieces[0].start == slot);
    for (uint32_t i = 0; i < placing->found->count; i++)
        if (is_assigned[i])
            items[i].presence = ABSENT;
}

static bool is_anchor(const struct parameter *parameter)
{
    return parameter->presence == PRESENT &&
           parameter->value.piece_count == parameter->passing.slot_count;
}

static void place_all(const struct placing *placing)
{
    drop_assigned(placing);
    uint32_t first = 0, slot = 0;
    for (uint32_t i = 0; i < placing->found->count; i++) {
        const struct source_value *value = &placing->found->items[i].value;
        if (!is_anchor(&placing->found->items[i]))
            continue;
        place_run(placing, first, i, slot, value->pieces[0].start);
        first = i + 1;
        slot = value->pieces[value->piece_count - 1].start + 1;
    }
    place_run(placing, first, placing->found->count, slot, placing->signature->parameter_count);
}

static struct parameter parameter_of(const struct placing *placing, Dwarf_Die *entry,
                                     enum convention convention)
{
    struct debug_info *info = placing->info;
    struct source_type type = entry_type(info, entry);
    return (struct parameter){.value = {.module = info->module, .info = info, .type = type},
                              .passing = passing_of(info, type, convention)};
}

static bool list_parameters(struct placing *placing, enum convention convention)
{
    struct debug_info *info = placing->info;
    const struct passing pointer = {.slot_count = 1,
                                    .slots = {{.type = wasm_pointer_type(info->module)}}};
    struct parameters *found = placing->found;
    struct parameter *result = &found->result;
    *result = parameter_of(placing, placing->definition, convention);
    found->count = 0;
    placing->has_hidden_result = result->value.type.entry && !placing->signature->result_count &&
                                 (result->passing.is_indirect || result->passing.is_unknown ||
                                  result->passing.slot_count > 1);
    if (placing->has_hidden_result)
        found->items[found->count++] =
            (struct parameter){.presence = ELSEWHERE, .passing = pointer};
    struct entry_walk walk = {.entry = *placing->definition};
    for (uint32_t listed = 0; walk_next_child(info, &walk);) {
        int tag = info->dw->dwarf_tag(&walk.entry);
        if (tag != DW_TAG_formal_parameter && tag != DW_TAG_unspecified_parameters)
            continue;
        if (++listed > SOURCE_MAX_PARAMETERS)
            return false;
        struct parameter *parameter = &found->items[found->count++];
        *parameter = (struct parameter){.presence = ELSEWHERE, .passing = pointer};
        if (tag == DW_TAG_unspecified_parameters)
            continue;
        *parameter = parameter_of(placing, &walk.entry, convention);
        parameter->name = entry_text(info, &walk.entry, DW_AT_name);
        parameter->presence =
            locate_parameter(info, &walk.entry, placing->function, &parameter->value);
    }
    return !walk.is_damaged;
}

/*
 * LLVM often loses the location of a structure that is passed by pointer. Only link-time
 * optimisation changes the signature of an external function.
 */
static void trust_copies(const struct placing *placing)
{
    if (!entry_has(placing->info, placing->definition, DW_AT_external) || !all_fit(placing) ||
        entry_number(placing->info, placing->definition, DW_AT_calling_convention, 0) ==
            DW_CC_nocall)
        return;
    for (uint32_t i = 0, slot = 0; i < placing->found->count; i++) {
        struct parameter *parameter = &placing->found->items[i];
        if (parameter->presence == ABSENT && parameter->passing.is_indirect &&
            are_used(placing, slot, 1))
            place(placing, parameter, SOURCE_PARAMETER, placing->signature->parameters, slot);
        slot += parameter->passing.slot_count;
    }
}

static void place_result(const struct placing *placing)
{
    const tapvm_signature *signature = placing->signature;
    struct parameter *result = &placing->found->result;
    tapvm_type pointer = wasm_pointer_type(placing->info->module);
    if (placing->has_hidden_result && placing->found->items[0].presence == PRESENT) {
        result->passing = (struct passing){
            .is_indirect = true, .slot_count = 1, .slots = {{pointer, 0, UINT32_MAX}}};
        place(placing, result, SOURCE_PARAMETER, signature->parameters, 0);
    } else if (result->passing.slot_count == signature->result_count &&
               fits(&result->passing, signature->results, signature->result_count) &&
               (!result->passing.is_indirect || signature->results[0] != pointer)) {
        place(placing, result, SOURCE_RESULT, signature->results, 0);
    }
}

bool debug_read_parameters(struct debug_info *info, uint32_t function, struct parameters *found)
{
    struct placing placing = {info,
                              function,
                              debug_scopes_definition(info, function),
                              wasm_function_signature(info->module, function),
                              found,
                              false};
    const char *language = placing.definition ? debug_unit_of(info, function)->language : NULL;
    bool is_rust = language && strcmp(language, "Rust") == 0;
    if (!is_rust && (!language || (strcmp(language, "C") != 0 && strcmp(language, "C++") != 0)))
        return false;
    if (!list_parameters(&placing, is_rust ? CONVENTION_RUST : CONVENTION_C))
        return false;
    /* DWARF does not mark `extern "C"`, but such a function is rarely mangled. */
    if (is_rust && !all_fit(&placing) && !entry_has(info, placing.definition, DW_AT_linkage_name))
        list_parameters(&placing, CONVENTION_C);
    if (!is_rust)
        trust_copies(&placing);
    place_all(&placing);
    place_result(&placing);
    /* With only line tables, every function seems to have no parameters. */
    return found->count || found->result.value.type.entry || !placing.signature->parameter_count;
}
