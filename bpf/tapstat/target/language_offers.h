/* What each language in a process lets tracers see. The process may lie. */
#ifndef BPF_TAPSTAT_TARGET_LANGUAGE_OFFERS_H
#define BPF_TAPSTAT_TARGET_LANGUAGE_OFFERS_H

#include <jansson.h>
#include <stddef.h>

#define MAX_LANGUAGES 8

enum offer {
#define OFFER(name, ...) OFFER_##name,
#include "probes/control/offer_table.def"
#undef OFFER
    OFFER_COUNT
};

/* A set of offers is a sum of these. */
#define OFFER_BIT(name) (1U << OFFER_##name)

struct language_offers {
    char name[48]; /* printable */
    unsigned offers;
};

/* From the reply to `describe`. Gives how many; an older VM names none. */
size_t language_offers_read(const json_t *description,
                            struct language_offers languages[static MAX_LANGUAGES]);

const char *offer_name(enum offer offer);
/* Such as "does not report traps". */
const char *offer_lack(enum offer offer);

#endif
