#include "bpf/tapstat/target/language_offers.h"

#include "probes/base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static const struct {
    const char *name, *lack;
} OFFERS[] = {
#define OFFER(name, condition, lack) {#name, lack},
#include "probes/control/offer_table.def"
};

const char *offer_name(enum offer offer)
{
    return OFFERS[offer].name;
}

const char *offer_lack(enum offer offer)
{
    return OFFERS[offer].lack;
}

static unsigned read_offers(const json_t *names)
{
    unsigned offers = 0;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        for (enum offer offer = 0; name && offer < OFFER_COUNT; offer++)
            offers |= strcmp(name, OFFERS[offer].name) == 0 ? 1U << offer : 0;
    }
    return offers;
}

size_t language_offers_read(const json_t *description,
                            struct language_offers languages[static MAX_LANGUAGES])
{
    const json_t *given = json_object_get(description, "languages");
    size_t count = MIN(json_array_size(given), MAX_LANGUAGES);
    for (size_t i = 0; i < count; i++) {
        struct language_offers *language = &languages[i];
        const char *raw = json_string_value(json_object_get(json_array_get(given, i), "name"));
        char *printable = raw ? text_printable(raw, strlen(raw)) : NULL;
        const char *name = printable ? printable : "a nameless language";
        snprintf(language->name, sizeof language->name, "%.*s",
                 (int)text_fitting_size(name, sizeof language->name - 1), name);
        free(printable);
        language->offers = read_offers(json_object_get(json_array_get(given, i), "offers"));
    }
    return count;
}
