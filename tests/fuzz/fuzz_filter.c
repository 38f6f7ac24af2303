/* Filters, and the other words that people type. An input is one, and then names by line. */
#include <stdlib.h>
#include <string.h>

#include "probes/base/quantity.h"
#include "probes/base/text.h"
#include "probes/report/filter.h"
#include "probes/report/groups.h"
#include "tests/fuzz/fuzzer.h"

static void try_other_words(const char *text)
{
    struct groups groups;
    uint64_t number;
    char shown[QUANTITY_TEXT_SIZE];
    succeeded(groups_parse(text, &groups));
    if (succeeded(duration_parse(text, &number)))
        require_printable(duration_text(number, shown));
    if (succeeded(size_parse(text, &number)))
        require_printable(size_text(number, shown));
    if (succeeded(count_parse(text, &number)))
        require_printable(count_text(number, shown));
}

/* `sent` is the same filter, as the VM gets it from a tracer. */
static void try_names(const struct filter *filter, const struct filter *sent, char *lines)
{
    struct filter_survey survey = {.filter = filter};
    bool has_matched = !filter;
    for (const char *line; (line = strsep(&lines, "\n"));) {
        char *name = text_printable(line, strlen(line));
        REQUIRE(text_is_utf8(name, text_fitting_size(name, strlen(name) / 2)));
        REQUIRE(text_width(name) <= strlen(name));
        bool matches = filter_matches(filter, name);
        REQUIRE(matches == filter_matches(sent, name));
        REQUIRE(filter_matches_function(filter, name, "f[...]") ==
                filter_matches_function(sent, name, "f[...]"));
        has_matched |= matches;
        filter_survey_add(&survey, name);
        free(name);
    }
    REQUIRE(succeeded(filter_survey_finish(&survey, "function")) == has_matched);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    char *text = strndup((const char *)bytes, size);
    char *names = text;
    strsep(&names, "\n");
    try_other_words(text);
    struct filter *filter = NULL, *sent = NULL;
    if (succeeded(filter_parse(text, &filter))) {
        require_no_error(filter_parse(filter_text(filter), &sent));
        try_names(filter, text_is_utf8(text, strlen(text)) ? sent : filter, names);
    }
    filter_free(sent);
    filter_free(filter);
    free(text);
    return 0;
}
