/* The edges of a function's control-flow graph (graph.h). */
#ifndef VM_FLOW_EDGE_H
#define VM_FLOW_EDGE_H

#include <stdint.h>

/* How control passes. A trap has no edge. An analysis must assume the worst of a kind it omits. */
enum edge_kind {
    EDGE_FALLTHROUGH,
    EDGE_FORWARD,    /* a branch past an `end`, or the false edge of an `if` */
    EDGE_LOOP_ENTRY, /* from the block that ends with `loop` to the next, the loop's header */
    EDGE_BACK,       /* a branch to a loop's header */
    EDGE_AFTER_CALL, /* taken when the callee returns */
    EDGE_RETURN,     /* to the exit block */
    EDGE_THREADED,   /* a back edge that find_shortcuts has led past the header */
    EDGE_TAIL_CALL,  /* to the exit block */
    /*
     * From a throw, or from a call in a try. It leads to the exit block, and stands for the edges
     * of all the clauses that could catch there too, which keeps the graph linear in size.
     */
    EDGE_THROW,
};

struct flow_edge {
    enum edge_kind kind;
    uint32_t from, to;
    union {
        uint32_t label;     /* of a branch, counted from the function's own, which is 0 */
        uint32_t first_try; /* of EDGE_THROW: the one that sees the exception first, or NO_TRY */
    };
};

#endif
