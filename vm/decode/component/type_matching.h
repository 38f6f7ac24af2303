/* Subtyping, and the substitution of resources that it leads to. */
#ifndef VM_DECODE_COMPONENT_TYPE_MATCHING_H
#define VM_DECODE_COMPONENT_TYPE_MATCHING_H

#include "vm/decode/component/component_decoder.h"

struct resource_range {
    uint32_t first, count;
};

/* The resources that have been made since there were `first`. */
static inline struct resource_range resources_since(const struct component_decoder *decoder,
                                                    uint32_t first)
{
    return (struct resource_range){first, (uint32_t)decoder->origins.count - first};
}

/* A zeroed one changes nothing. */
struct substitution {
    struct set resources;             /* each number, and the one that replaces it */
    struct set types;                 /* each type that has been replaced, and what by */
    const struct substitution *outer; /* for the resources that this one lacks */
    bool is_total;                    /* a resource that none has is a failure */

    struct resource_range moved; /* these become the ones from `moved_to` on */
    uint32_t moved_to;
};

void substitution_free(struct substitution *substitution);
void bind_resource(struct component_decoder *decoder, struct substitution *substitution,
                   uint32_t resource, uint32_t replacement);
bool is_bound(const struct substitution *substitution, uint32_t resource);
uint32_t replace_resource(struct component_decoder *decoder,
                          const struct substitution *substitution, uint32_t resource);
/* Accepts NULL. What it does not change stays the same object. */
const struct component_type *substitute(struct component_decoder *decoder,
                                        struct substitution *substitution,
                                        const struct component_type *type);

/* An instance's or a component's type, with new resources for those that it introduces. */
const struct component_type *open_type(struct component_decoder *decoder,
                                       const struct component_type *type,
                                       struct resource_range *fresh);

/*
 * Fails unless `actual` may stand for `expected`, in which the `unknown` resources may be any.
 * `found` learns which they are, and which types the expected names stand for. `what` starts the
 * message.
 */
void expect_match(struct component_decoder *decoder, const char *what,
                  const struct component_member *actual, const struct component_member *expected,
                  struct resource_range unknown, struct substitution *found);

/* Whether it uses a resource from `first` on that it does not introduce itself. */
bool has_free_resource(struct component_decoder *decoder, const struct component_type *type,
                       uint32_t first, bool skips_imported);

#endif
