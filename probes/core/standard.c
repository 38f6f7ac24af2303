/* The standard tags, and the prober that applies them in any language. */
#include <string.h>

#include "probes/core/instrumenter.h"
#include "probes/core/listing.h"

static const tapvm_tag tags[] = {
    [TAPVM_TAG_FUNCTION] = {"function", "a whole function, from its entry to its return"},
    [TAPVM_TAG_CALL] = {"call", "an instruction that calls a function"},
    [TAPVM_TAG_LOOP] = {"loop", "the start of a loop"},
    [TAPVM_TAG_BRANCH] = {"branch", "an instruction that may transfer control"},
    [TAPVM_TAG_MEMORY_ACCESS] = {"memory access", "an instruction that reads or writes memory"},
    [TAPVM_TAG_STATEMENT] = {"statement", "an instruction at which control enters a source line"},
};

static const unsigned trait_of_tag[COUNT_OF(tags)] = {
    [TAPVM_TAG_CALL] = TAPVM_TRAIT_CALL,
    [TAPVM_TAG_LOOP] = TAPVM_TRAIT_LOOP,
    [TAPVM_TAG_BRANCH] = TAPVM_TRAIT_BRANCH,
    [TAPVM_TAG_MEMORY_ACCESS] = TAPVM_TRAIT_MEMORY,
};

const tapvm_tag *tapvm_standard_tag(tapvm_standard_tag_id id)
{
    return (size_t)id < COUNT_OF(tags) ? &tags[id] : NULL;
}

static bool is_wanted(const tapvm_tag *only, size_t id)
{
    return !only || only == &tags[id];
}

/* A lite-probed site is left as it is. */
static tapvm_error *tag_site(tapvm_function *function, uint32_t offset, size_t id)
{
    tapvm_probe *probe;
    tapvm_error *error = tapvm_probe_at(function, offset, &probe);
    if (!error)
        return tapvm_probe_add_tag(probe, &tags[id]);
    if (tapvm_error_kind_of(error) != TAPVM_ERROR_LITE_PROBED)
        return error;
    tapvm_error_free(error);
    return NULL;
}

/* Moves `current` to the instruction's line, and tells whether that is another one. */
static bool enters_line(tapvm_function *function, uint32_t offset, tapvm_source *current)
{
    tapvm_source source = tapvm_function_source(function, offset);
    if (!source.file || source.line == 0)
        return false;
    bool same =
        source.line == current->line && current->file && strcmp(source.file, current->file) == 0;
    *current = source;
    return !same;
}

static tapvm_error *tag_block(tapvm_function *function, const struct listing *listing,
                              uint32_t block, const tapvm_tag *only, tapvm_source *current)
{
    const tapvm_opcode *opcodes = function->unit->instrumenter->language.opcodes;
    tapvm_error *error = NULL;
    unsigned traits = 0;
    for (uint32_t i = listing->block_starts[block]; i < listing->block_starts[block + 1] && !error;
         i++) {
        uint32_t offset = listing->offsets[i];
        traits = opcodes[listing->opcodes[i]].traits;
        if (traits & TAPVM_TRAIT_WRAPPER)
            continue;
        for (size_t id = 0; id < COUNT_OF(tags) && !error; id++)
            if (traits & trait_of_tag[id] && is_wanted(only, id))
                error = tag_site(function, offset, id);
        if (!error && is_wanted(only, TAPVM_TAG_STATEMENT) &&
            enters_line(function, offset, current))
            error = tag_site(function, offset, TAPVM_TAG_STATEMENT);
    }
    /* Any other block ends because control can jump to the next, perhaps into mid-line. */
    if (!(traits & (TAPVM_TRAIT_CALL | TAPVM_TRAIT_BRANCH)))
        *current = (tapvm_source){0};
    return error;
}

static tapvm_error *tag_function(void *data, tapvm_function *function)
{
    const tapvm_tag *only = data;
    tapvm_error *error = NULL;
    if (is_wanted(only, TAPVM_TAG_FUNCTION))
        error = tag_site(function, TAPVM_WHOLE_FUNCTION, TAPVM_TAG_FUNCTION);
    if (error || only == &tags[TAPVM_TAG_FUNCTION])
        return error;

    const struct listing *listing;
    error = listing_of(function, &listing);
    tapvm_source current = {0};
    for (uint32_t block = 0; !error && block < listing->block_count; block++)
        error = tag_block(function, listing, block, only, &current);
    return error;
}

tapvm_error *tapvm_prober_register_standard(tapvm_instrumenter *instrumenter, const tapvm_tag *only,
                                            tapvm_prober **prober)
{
    tapvm_prober_options options = {
        .size = sizeof options, .data = (void *)only, .visit = tag_function, .visit_loaded = true};
    for (size_t id = 0; id < COUNT_OF(tags); id++)
        if (is_wanted(only, id))
            return tapvm_prober_register(instrumenter, &options, prober);
    return tapvm_error_new(TAPVM_ERROR_USAGE,
                           "the standard prober applies only tags from tapvm_standard_tag");
}
