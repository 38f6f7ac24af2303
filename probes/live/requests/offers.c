#include "probes/live/requests/offers.h"

#include "probes/base/json.h"
#include "probes/core/instrumenter_queries.h"

json_t *offers_of(const tapvm_instrumenter *instrumenter)
{
    const tapvm_language *language = instrumenter_language(instrumenter);
    const tapvm_runtime *runtime = instrumenter_runtime(instrumenter);
    const char *const names[] = {
#define OFFER(name, condition, lack) (condition) ? #name : NULL,
#include "probes/control/offer_table.def"
    };
    json_t *list = json_array();
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (names[i])
            list = with_item(list, json_string(names[i]));
    return list;
}
