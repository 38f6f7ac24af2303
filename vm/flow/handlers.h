/*
 * A function's exception handlers. `try_table` and the legacy `try` fill the same table, in which
 * tries and clauses are numbered in the order of the code. It depends on the body alone, so a
 * clause has the same number in every tier and version.
 */
#ifndef VM_FLOW_HANDLERS_H
#define VM_FLOW_HANDLERS_H

#include <stdlib.h>

#include "probes/base/array.h"
#include "vm/flow/edge.h"

#define NO_TRY UINT32_MAX
#define NO_CLAUSE UINT32_MAX
#define ANY_TAG UINT32_MAX

/* Where a handler finds the exception itself, beside its payload. */
enum kept_exception {
    KEPT_NOWHERE,
    KEPT_ABOVE, /* catch_ref and catch_all_ref */
    KEPT_BELOW, /* a legacy catch that a `rethrow` names: an operand that its code does not see */
};

struct catch_clause {
    uint32_t offset; /* of its `try_table`, `catch` or `catch_all` */
    uint32_t owner;  /* its try */
    uint32_t next;   /* of the same try, or NO_CLAUSE */
    uint32_t tag;    /* an index in the module, or ANY_TAG */
    enum kept_exception kept;
    /* A branch, or in the legacy form EDGE_FALLTHROUGH with the try's label. It has no `from`. */
    struct flow_edge edge;
};

struct try_block {
    uint32_t first_clause; /* or NO_CLAUSE */
    uint32_t outer;        /* who is asked next: the try around it, or the one it delegates to */
    bool is_reached;       /* reachable code can throw to it */
};

/* A call or a throw in a try. */
struct throw_site {
    uint32_t offset, first_try;
};

struct handlers {
    ARRAY(struct try_block) tries;
    ARRAY(struct catch_clause) clauses;
    ARRAY(struct throw_site) sites;
};

/* The try that first sees what the instruction at this offset throws, or NO_TRY. */
static inline uint32_t handlers_try_at(const struct handlers *handlers, uint32_t offset)
{
    const struct throw_site *sites = handlers->sites.items;
    size_t at = PARTITION_POINT(i, handlers->sites.count, sites[i].offset < offset);
    return at < handlers->sites.count && sites[at].offset == offset ? sites[at].first_try : NO_TRY;
}

/* The first clause of the instruction at this offset, or NO_CLAUSE. */
static inline uint32_t handlers_clause_at(const struct handlers *handlers, uint32_t offset)
{
    const struct catch_clause *clauses = handlers->clauses.items;
    size_t at = PARTITION_POINT(i, handlers->clauses.count, clauses[i].offset < offset);
    return at < handlers->clauses.count && clauses[at].offset == offset ? (uint32_t)at : NO_CLAUSE;
}

static inline void handlers_clear(struct handlers *handlers)
{
    free(handlers->tries.items);
    free(handlers->clauses.items);
    free(handlers->sites.items);
}

/* For one from malloc, or NULL. */
static inline void handlers_free(struct handlers *handlers)
{
    if (handlers)
        handlers_clear(handlers);
    free(handlers);
}

#endif
