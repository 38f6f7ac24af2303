/* One function's places: the source position of each, and the instructions that it stands for. */
#ifndef VM_SYMBOLS_GO_GO_PLACES_H
#define VM_SYMBOLS_GO_GO_PLACES_H

#include "vm/symbols/go/pclntab.h"

struct go_place {
    uint32_t file; /* an offset into Go's table, or GO_NO_OFFSET */
    uint32_t line;
    uint32_t inlined;  /* the name's offset of the function that was inlined, or GO_NO_OFFSET */
    uint16_t caller;   /* the place that stands for its call */
    uint8_t role;      /* its enum go_role */
    bool is_call_site; /* of an inlined call */
    uint32_t start;    /* its first instruction, or the next place's if it has none */
    uint32_t call;     /* its call instruction, or 0 */
};

struct go_places {
    uint32_t body_start, body_end; /* around them are the dispatch, and the exit that unwinds */
    uint32_t count;                /* 0 when the tables are of no use for this function */
    struct go_place items[];
};

/* From malloc; NULL without memory. Sets *trouble where the tables are damaged or do not fit. */
struct go_places *go_places_read(const struct go_program *program, uint32_t index,
                                 enum go_state *trouble);

/* The calls that were inlined into a function, at any depth. A damaged one's name is NULL. */
uint32_t go_inlined_call_count(const struct go_program *program, const struct go_record *record);
const char *go_inlined_name(const struct go_program *program, const struct go_record *record,
                            uint32_t call);

#endif
