/* The guest's table of descriptors. */
#include "vm/wasi/descriptors.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct wasi_descriptor free_slot = {.host = -1};

struct wasi_descriptor *descriptors_find(struct wasi_descriptors *table, uint32_t number)
{
    if (number >= table->slots.count || table->slots.items[number].host < 0)
        return NULL;
    return &table->slots.items[number];
}

int descriptors_reserve(struct wasi_descriptors *table, uint32_t *number)
{
    if (table->lowest_free < FIRST_ORDINARY_DESCRIPTOR)
        table->lowest_free = FIRST_ORDINARY_DESCRIPTOR;
    while (descriptors_find(table, (uint32_t)table->lowest_free))
        table->lowest_free++;
    if (table->lowest_free >= WASI_MAX_DESCRIPTORS)
        return EMFILE;
    while (table->slots.count <= table->lowest_free) {
        if (!ARRAY_PUSH(&table->slots, free_slot))
            return ENOMEM;
    }
    *number = (uint32_t)table->lowest_free;
    return 0;
}

void descriptors_put(struct wasi_descriptors *table, uint32_t number,
                     struct wasi_descriptor descriptor)
{
    struct wasi_descriptor *slot = &table->slots.items[number];
    if (slot->host >= 0)
        close(slot->host);
    free(slot->preopened_as);
    free(slot->entry_offsets.items);
    *slot = descriptor;
}

void descriptors_close(struct wasi_descriptors *table, uint32_t number)
{
    descriptors_put(table, number, free_slot);
    if (number < table->lowest_free)
        table->lowest_free = number;
}

void descriptors_move(struct wasi_descriptors *table, uint32_t from, uint32_t to)
{
    struct wasi_descriptor moved = table->slots.items[from];
    table->slots.items[from] = free_slot;
    descriptors_close(table, from);
    descriptors_put(table, to, moved);
}

void descriptors_free(struct wasi_descriptors *table)
{
    for (uint32_t number = 0; number < table->slots.count; number++)
        descriptors_close(table, number);
    free(table->slots.items);
}

int descriptor_classify(struct wasi_descriptor *descriptor)
{
    struct stat status;
    if (fstat(descriptor->host, &status) != 0) {
        int error = errno;
        close(descriptor->host);
        return error;
    }
    descriptor->mode = status.st_mode & S_IFMT;
    if (S_ISDIR(status.st_mode)) {
        descriptor->rights &= RIGHTS_OF_DIRECTORY;
        return 0;
    }
    descriptor->rights &= RIGHTS_OF_FILE;
    descriptor->inherited_rights = 0;
    /* A guest's isatty looks for a character device that lacks these two. */
    if (S_ISCHR(status.st_mode) && isatty(descriptor->host))
        descriptor->rights &= ~(uint64_t)(RIGHT_FD_SEEK | RIGHT_FD_TELL);
    return 0;
}
