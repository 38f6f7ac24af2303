/* Resolves sampled addresses through the control channel. */
#include "bpf/tapstat/profile/addresses.h"

#include "probes/runtime_state.h"
#include "probes/support/error.h"

#include <stdlib.h>
#include <sys/param.h>

#define MAX_KNOWN (1 << 18)

struct address {
    struct sampled_frame frame;
    bool is_wanted;
    size_t symbol_count;
    const struct symbol *symbols[MOST_INLINED_FRAMES]; /* innermost first */
};

static bool want_one(struct addresses *addresses, const struct sampled_frame *frame)
{
    struct address *address = table_add(&addresses->known, frame, sizeof *frame, sizeof *address);
    if (address && !address->is_wanted)
        address->is_wanted = ARRAY_PUSH(&addresses->wanted, address);
    return address && address->is_wanted;
}

/* An interpreted function's start, which can stand in for an address that came too late to ask. */
static struct sampled_frame start_of(const struct sampled_frame *frame)
{
    return (struct sampled_frame){.id = frame->id};
}

bool addresses_want(struct addresses *addresses, const struct sampled_frame *frame)
{
    struct sampled_frame start = start_of(frame);
    bool is_new =
        frame->id != FRAME_COMPILED && !table_find(&addresses->known, &start, sizeof start);
    return want_one(addresses, frame) && (!is_new || want_one(addresses, &start));
}

static bool fill(struct addresses *addresses, struct address *address, const json_t *frames)
{
    if (json_array_size(frames) == 0)
        return true;
    address->symbol_count = MIN(json_array_size(frames), MOST_INLINED_FRAMES);
    bool is_whole = true;
    for (size_t i = 0; i < address->symbol_count; i++) {
        address->symbols[i] = symbols_add(&addresses->symbols, json_array_get(frames, i));
        is_whole &= address->symbols[i] != NULL;
    }
    return is_whole;
}

static json_t *wanted_pairs(struct addresses *addresses)
{
    json_t *pairs = json_array();
    for (size_t i = 0; i < addresses->wanted.count; i++) {
        const struct sampled_frame *frame = &addresses->wanted.items[i]->frame;
        json_t *pair = json_pack("[II]", (json_int_t)frame->id, (json_int_t)frame->address);
        if (json_array_append_new(pairs, pair) != 0) {
            json_decref(pairs);
            return NULL;
        }
    }
    return pairs;
}

tapvm_error *addresses_fetch(struct addresses *addresses, struct process *process)
{
    json_t *answers;
    tapvm_error *error =
        ask_about_pairs(process, "locate", "addresses", wanted_pairs(addresses), &answers);
    for (size_t i = 0; i < addresses->wanted.count; i++) {
        struct address *address = addresses->wanted.items[i];
        address->is_wanted = false;
        if (!fill(addresses, address, json_array_get(answers, i)) && !error)
            error = error_out_of_memory();
    }
    addresses->wanted.count = 0;
    json_decref(answers);
    return error ? error : symbols_fetch(&addresses->symbols, process);
}

static const struct address *find_named(const struct addresses *addresses,
                                        struct sampled_frame frame)
{
    const struct address *address = table_find(&addresses->known, &frame, sizeof frame);
    return address && address->symbols[0] && address->symbols[0]->name ? address : NULL;
}

void addresses_add_to_path(const struct addresses *addresses, const struct sampled_frame *frame,
                           struct path *path)
{
    const struct address *address = find_named(addresses, *frame);
    if (!address)
        address = find_named(addresses, start_of(frame));
    if (!address)
        path_add_symbol(path, NULL);
    for (size_t i = address ? address->symbol_count : 0; i-- > 0;)
        path_add_symbol(path, address->symbols[i]);
}

void addresses_trim(struct addresses *addresses)
{
    if (addresses->known.list.count + addresses->symbols.places.list.count > MAX_KNOWN)
        addresses_free(addresses);
}

void addresses_free(struct addresses *addresses)
{
    symbols_clear(&addresses->symbols);
    table_clear(&addresses->known);
    free((void *)addresses->wanted.items);
    *addresses = (struct addresses){0};
}
