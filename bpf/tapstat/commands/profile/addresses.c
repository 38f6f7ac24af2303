/* Resolves sampled addresses through the control channel. */
#include "bpf/tapstat/commands/profile/addresses.h"

#include <tapvm/runtime.h>

#include <stdlib.h>
#include <sys/param.h>

#define MAX_KNOWN (1 << 17)

struct address {
    struct sampled_frame frame;
    bool is_wanted;
    size_t name_count;
    struct frame_name *names[TAPVM_MAX_INLINED_FRAMES]; /* innermost first */
};

static void want_one(struct addresses *addresses, const struct sampled_frame *frame)
{
    struct address *address =
        set_add_within(&addresses->known, MAX_KNOWN, frame, sizeof *frame, sizeof *address);
    if (address && !address->is_wanted)
        address->is_wanted = ARRAY_PUSH(&addresses->wanted, address);
}

/* An interpreted function's start, which can stand in for an address that came too late to ask. */
static struct sampled_frame start_of(const struct sampled_frame *frame)
{
    return (struct sampled_frame){.id = frame->id};
}

void addresses_want(struct addresses *addresses, const struct sampled_frame *frame)
{
    struct sampled_frame start = start_of(frame);
    if (frame->id != FRAME_COMPILED && !set_find(&addresses->known, &start, sizeof start))
        want_one(addresses, &start);
    want_one(addresses, frame);
}

static json_t *address_pair(void *context, size_t index)
{
    const struct addresses *addresses = context;
    const struct sampled_frame *frame = &addresses->wanted.items[index]->frame;
    return json_pack("[II]", (json_int_t)frame->id, (json_int_t)frame->address);
}

static void take_frames(void *context, size_t index, const json_t *frames)
{
    struct addresses *addresses = context;
    struct address *address = addresses->wanted.items[index];
    if (json_array_size(frames) == 0)
        return;
    address->name_count = MIN(json_array_size(frames), TAPVM_MAX_INLINED_FRAMES);
    for (size_t i = 0; i < address->name_count; i++)
        address->names[i] = frame_names_add(&addresses->names, json_array_get(frames, i));
}

tapvm_error *addresses_fetch(struct addresses *addresses, struct process *process)
{
    tapvm_error *error = ask_questions(process, &(struct questions){.request = "locate",
                                                                    .key = "addresses",
                                                                    .end = addresses->wanted.count,
                                                                    .context = addresses,
                                                                    .pair = address_pair,
                                                                    .take_answer = take_frames});
    while (addresses->wanted.count > 0)
        addresses->wanted.items[--addresses->wanted.count]->is_wanted = false;
    return error ? error : frame_names_fetch(&addresses->names, process);
}

static const struct address *find_named(const struct addresses *addresses,
                                        struct sampled_frame frame)
{
    const struct address *address = set_find(&addresses->known, &frame, sizeof frame);
    return address && address->names[0] && address->names[0]->name ? address : NULL;
}

size_t addresses_find(const struct addresses *addresses, const struct sampled_frame *frame,
                      struct frame_name *const **names)
{
    const struct address *address = find_named(addresses, *frame);
    if (!address)
        address = find_named(addresses, start_of(frame));
    *names = address ? address->names : NULL;
    return address ? address->name_count : 0;
}

void addresses_add_to_path(const struct addresses *addresses, const struct sampled_frame *frame,
                           struct path *path)
{
    struct frame_name *const *names;
    size_t count = addresses_find(addresses, frame, &names);
    if (count == 0)
        path_add_frame(path, NULL);
    while (count-- > 0)
        path_add_frame(path, names[count]);
}

size_t addresses_bytes(const struct addresses *addresses)
{
    const struct frame_names *names = &addresses->names;
    return addresses->known.bytes + names->places.bytes + names->texts.bytes;
}

bool addresses_are_filling(const struct addresses *addresses)
{
    const struct frame_names *names = &addresses->names;
    return addresses->known.count > MAX_KNOWN / 2 || names->places.count > MAX_FRAME_NAMES / 2 ||
           names->texts.bytes > MAX_TEXTS_BYTES / 2;
}

void addresses_free(struct addresses *addresses)
{
    frame_names_clear(&addresses->names);
    set_clear(&addresses->known);
    free((void *)addresses->wanted.items);
    *addresses = (struct addresses){0};
}
