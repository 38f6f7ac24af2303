/*
 * Machine code in the making: its sections, labels and rows. Code that seldom runs is written to a
 * section of its own as soon as it is known, and laid out after the rest.
 *
 * When memory runs out, `has_failed` is set. Writing can go on, and the result is thrown away.
 */
#ifndef VM_BASELINE_ASSEMBLY_H
#define VM_BASELINE_ASSEMBLY_H

#include "vm/code/image.h"

#define NO_LABEL 0
#define INSTRUCTION_ROOM_BYTES 64

enum section_name {
    HOT_CODE,
    COLD_CODE,
    CONSTANTS,
    SECTION_COUNT
};

struct section {
    uint8_t *start, *at, *end;
    ARRAY(struct address_row) rows;
};

struct spot {
    uint32_t section : 2, is_bound : 1, offset : 29;
};

struct label_use {
    struct spot spot;
    uint32_t label;
};

struct assembly {
    struct section sections[SECTION_COUNT], *section;
    ARRAY(struct spot) labels;
    ARRAY(struct label_use) uses;
    bool has_failed, is_too_large;
};

/* False without memory. It is to be closed either way. */
bool assembly_open(struct assembly *a, size_t likely_bytes);
void assembly_close(struct assembly *a);
/* Gives the image its bytes and rows. False without memory. */
bool assembly_link(struct assembly *a, struct image *image);
void assembly_grow(struct assembly *a);

/* Where the next INSTRUCTION_ROOM_BYTES can be written. */
static inline uint8_t *assembly_room(struct assembly *a)
{
    if (a->section->end - a->section->at < INSTRUCTION_ROOM_BYTES)
        assembly_grow(a);
    return a->section->at;
}

static inline struct spot assembly_here(const struct assembly *a)
{
    return (struct spot){.section = a->section - a->sections,
                         .is_bound = true,
                         .offset = a->section->at - a->section->start};
}

/* Returns the section that it leaves. */
static inline enum section_name assembly_switch(struct assembly *a, enum section_name name)
{
    enum section_name before = a->section - a->sections;
    a->section = &a->sections[name];
    return before;
}

uint32_t label_new(struct assembly *a);

static inline void label_bind(struct assembly *a, uint32_t label)
{
    a->labels.items[label] = assembly_here(a);
}

/* What is written next refers to the label, and gets asm_resolve when that is known. */
static inline void label_use(struct assembly *a, uint32_t label)
{
    a->has_failed |= !ARRAY_PUSH(&a->uses, (struct label_use){assembly_here(a), label});
}

/* The label of these 16 bytes, aligned. */
uint32_t assembly_constant(struct assembly *a, uint64_t low, uint64_t high);

#endif
