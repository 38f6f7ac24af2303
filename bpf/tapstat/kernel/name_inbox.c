/* Reads the ring of names, and joins the pieces of those that found it full. */
#include "bpf/tapstat/kernel/name_inbox.h"

#include "probes/base/error.h"
#include "probes/base/set.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <string.h>

struct parked_piece {
    struct piece_key key;
    struct name_piece piece;
};

static tapvm_error *read_record(void *context, const void *bytes, size_t size)
{
    (void)size;
    const struct name_inbox *inbox = context;
    const struct name_record *record = bytes;
    return inbox->read(inbox->context, &record->key, record->text, record->size);
}

tapvm_error *name_inbox_open(struct name_inbox *inbox, struct loop *loop,
                             const struct bpf_object *object, name_reader *read, void *context)
{
    *inbox =
        (struct name_inbox){.read = read,
                            .context = context,
                            .counters_fd = bpf_object__find_map_fd_by_name(object, ".data.core")};
    tapvm_error *error =
        sums_open(&inbox->parked, bpf_object__find_map_by_name(object, "parked_names"),
                  sizeof(struct piece_key), sizeof(struct name_piece), MAX_PARKED_PIECES);
    return error ? error
                 : ring_open(loop, bpf_object__find_map_by_name(object, "name_ring"), read_record,
                             inbox, &inbox->ring);
}

void name_inbox_close(struct name_inbox *inbox)
{
    ring_free(inbox->ring);
    sums_close(&inbox->parked);
}

static tapvm_error *keep_piece(void *pieces, const void *key, const void *piece)
{
    struct parked_piece *parked = set_add(pieces, key, sizeof parked->key, sizeof *parked);
    if (!parked)
        return error_out_of_memory();
    memcpy(&parked->piece, piece, sizeof parked->piece);
    return NULL;
}

/* A name that lacks a piece was given up by its program, which said why. */
static tapvm_error *join_pieces(const struct name_inbox *inbox, const struct set *pieces,
                                struct piece_key key)
{
    enum {
        FULL = NAME_PIECE_BYTES - 1
    };
    char text[MAX_NAME_PIECES * FULL];
    size_t size = 0;
    for (; key.index < MAX_NAME_PIECES && size == key.index * FULL; key.index++) {
        const struct parked_piece *parked = set_find(pieces, &key, sizeof key);
        if (!parked)
            return NULL;
        size_t piece_size = strnlen(parked->piece.text, FULL);
        memcpy(text + size, parked->piece.text, piece_size);
        size += piece_size;
    }
    return inbox->read(inbox->context, &key.name, text, size);
}

static tapvm_error *take_parked(struct name_inbox *inbox)
{
    struct set pieces = {0};
    tapvm_error *error = sums_take(&inbox->parked, keep_piece, &pieces);
    for (size_t i = 0; !error && i < pieces.count; i++) {
        const struct parked_piece *parked = pieces.items[i];
        if (parked->key.index == 0)
            error = join_pieces(inbox, &pieces, parked->key);
    }
    set_clear(&pieces);
    return error;
}

tapvm_error *name_inbox_drain(struct name_inbox *inbox)
{
    tapvm_error *error = ring_drain(inbox->ring);
    if (error)
        return error;
    struct core_counters counters;
    uint32_t slot = 0;
    if (bpf_map_lookup_elem(inbox->counters_fd, &slot, &counters) < 0)
        return error_from_errno("cannot read an eBPF map");
    /* Taking them makes the kernel wait some milliseconds, even if there are none. */
    if (counters.parked_names == inbox->parked_count)
        return NULL;
    inbox->parked_count = counters.parked_names;
    return take_parked(inbox);
}
