/* Grows the sections of machine code, and joins them into an image. */
#include "vm/baseline/assembly.h"

#include <assert.h>
#include <sys/param.h>

#include "vm/baseline/machine.h"

/* One branch or call can move a thousand values, so a body's size does not bound its code's. */
#define MOST_SECTION_BYTES ((size_t)32 << 20)
#define CONSTANT_BYTES 16

bool assembly_open(struct assembly *a, size_t likely_bytes)
{
    *a = (struct assembly){.section = a->sections};
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        struct section *section = &a->sections[i];
        size_t bytes = (likely_bytes >> 2 * i) + (size_t)4 * INSTRUCTION_ROOM_BYTES;
        section->start = section->at = malloc(bytes);
        if (!section->start)
            return false;
        section->end = section->start + bytes;
    }
    return ARRAY_PUSH(&a->labels, (struct spot){0}); /* NO_LABEL */
}

void assembly_close(struct assembly *a)
{
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        free(a->sections[i].start);
        free(a->sections[i].rows.items);
    }
    free(a->labels.items);
    free(a->uses.items);
}

void assembly_grow(struct assembly *a)
{
    struct section *section = a->section;
    size_t used = (size_t)(section->at - section->start);
    size_t bytes = 2 * (size_t)(section->end - section->start);
    a->is_too_large |= used > MOST_SECTION_BYTES;
    uint8_t *start = a->has_failed || a->is_too_large ? NULL : realloc(section->start, bytes);
    if (!start) {
        a->has_failed = true;
        section->at = section->start;
        return;
    }
    section->start = start;
    section->at = start + used;
    section->end = start + bytes;
}

uint32_t label_new(struct assembly *a)
{
    if (ARRAY_PUSH(&a->labels, (struct spot){0}))
        return (uint32_t)a->labels.count - 1;
    a->has_failed = true;
    return NO_LABEL;
}

uint32_t assembly_constant(struct assembly *a, uint64_t low, uint64_t high)
{
    enum section_name before = assembly_switch(a, CONSTANTS);
    memset(assembly_room(a), 0, CONSTANT_BYTES);
    a->section->at += -(uint32_t)assembly_here(a).offset % CONSTANT_BYTES;
    uint32_t label = label_new(a);
    label_bind(a, label);
    memcpy(a->section->at, (uint64_t[]){low, high}, CONSTANT_BYTES);
    a->section->at += CONSTANT_BYTES;
    assembly_switch(a, before);
    return label;
}

bool assembly_link(struct assembly *a, struct image *image)
{
    uint32_t starts[SECTION_COUNT];
    size_t row_count = 0;
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        starts[i] = roundup(image->size, CONSTANT_BYTES);
        image->size = starts[i] + (uint32_t)(a->sections[i].at - a->sections[i].start);
        row_count += a->sections[i].rows.count;
    }
    image->bytes = calloc(1, image->size);
    image->rows.items = reallocarray(NULL, row_count, sizeof(struct address_row));
    if (!image->bytes || !image->rows.items)
        return false;
    image->rows.capacity = row_count;
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        const struct section *section = &a->sections[i];
        memcpy(image->bytes + starts[i], section->start, (size_t)(section->at - section->start));
        for (size_t j = 0; j < section->rows.count; j++) {
            struct address_row row = section->rows.items[j];
            row.address += starts[i];
            image->rows.items[image->rows.count++] = row;
        }
    }
    for (size_t i = 0; i < a->uses.count; i++) {
        struct spot from = a->uses.items[i].spot, to = a->labels.items[a->uses.items[i].label];
        uint32_t address = starts[from.section] + from.offset;
        assert(to.is_bound);
        asm_resolve(image->bytes + address, (int32_t)(starts[to.section] + to.offset - address));
    }
    return true;
}
