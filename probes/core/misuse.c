/* Finds the slips that would otherwise give a plausible wrong histogram. */
#include "probes/core/misuse.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "probes/base/error.h"
#include "probes/core/instrumenter.h"

#define PAGES_AT_ONCE 1024

void misuse_note(tapvm_instrumenter *instrumenter, tapvm_error *error)
{
    const char *name = instrumenter->language.name;
    error = error_prefix(error, "the counts of %s would be wrong", name ? name : "this language");
    tapvm_error *none = NULL;
    if (!atomic_compare_exchange_strong(&instrumenter->misuse, &none, error))
        tapvm_error_free(error);
}

tapvm_error *tapvm_instrumenter_check(const tapvm_instrumenter *instrumenter)
{
    const tapvm_error *misuse = instrumenter->misuse;
    return misuse ? error_copy(misuse) : NULL;
}

static bool has_counter(const tapvm_function *function, uint32_t counter)
{
    const struct listing *listing = function->listing;
    return counter - listing->first_counter < listing->block_count;
}

void misuse_claim_counters(tapvm_function *function, const struct listing *listing)
{
    tapvm_unit *unit = function->unit;
    for (uint32_t block = 0; unit->counter_owners && block < listing->block_count; block++) {
        uint32_t counter = listing->first_counter + block;
        tapvm_function *other = atomic_exchange(&unit->counter_owners[counter], function);
        /* One that has been relisted may have given it up. */
        if (other && other != function && has_counter(other, counter)) {
            misuse_note(unit->instrumenter,
                        usage_error("%s and %s in %s both have counter %u; counters are numbered "
                                    "through the whole unit",
                                    tapvm_function_name(other), tapvm_function_name(function),
                                    unit->name, counter));
            return;
        }
    }
}

/* Lists the announced functions or the others, until one has the counter. False without memory. */
static bool seek_owner(tapvm_unit *unit, uint32_t counter, bool among_announced)
{
    for (uint32_t i = 0; i < unit->function_count && !unit->counter_owners[counter]; i++) {
        tapvm_function *function = &unit->functions[i];
        if (!function->has_body || function_is_counted(function) != among_announced)
            continue;
        const struct listing *listing;
        tapvm_error_free(listing_of(function, &listing));
        if (!listing)
            return false;
        /* The thread that listed it may not have come this far. */
        if (has_counter(function, counter))
            unit->counter_owners[counter] = function;
    }
    return true;
}

static void check_counter(tapvm_unit *unit, uint32_t counter)
{
    if (!seek_owner(unit, counter, true) || !seek_owner(unit, counter, false))
        return;
    tapvm_function *owner = unit->counter_owners[counter];
    if (!owner)
        misuse_note(unit->instrumenter,
                    usage_error("counter %u of %s was raised, but visit_code gives it to no block",
                                counter, unit->name));
    else if (!function_is_counted(owner))
        misuse_note(unit->instrumenter,
                    usage_error("%s in %s raised a counter without tapvm_function_begin_counting",
                                tapvm_function_name(owner), unit->name));
}

/* A unit may reserve far more counters than it uses, so this reads only pages that exist. */
void misuse_check_counters(tapvm_unit *unit, const uint64_t *raised)
{
    size_t page_bytes = (size_t)getpagesize(), per_page = page_bytes / sizeof *raised;
    size_t lead = (uintptr_t)raised % page_bytes / sizeof *raised, end = lead + unit->counter_count;
    const uint64_t *base = raised - lead;
    unsigned char is_resident[PAGES_AT_ONCE];
    for (size_t page = 0; page * per_page < end; page++) {
        size_t first = page * per_page;
        if (page % PAGES_AT_ONCE == 0 &&
            mincore((void *)(base + first),
                    MIN(end - first, PAGES_AT_ONCE * per_page) * sizeof *base, is_resident) != 0)
            return;
        if (!(is_resident[page % PAGES_AT_ONCE] & 1))
            continue;
        for (size_t i = MAX(first, lead); i < MIN(first + per_page, end); i++)
            if (__atomic_load_n(&base[i], __ATOMIC_ACQUIRE) && !unit->instrumenter->misuse)
                check_counter(unit, (uint32_t)(i - lead));
    }
}
