/* A position has a function's index in its high half; in the low, 0 or 1 + an instruction's. */
#include "probes/live/requests/listing_requests.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/text.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/core/listing.h"
#include "probes/live/engines/engines.h"

#include <string.h>
#include <sys/param.h>
#include <tapvm/usdt.h>

/* With this, no one item can overflow a reply. */
#define LONGEST_TEXT 4096

struct search {
    struct page page;
    uint32_t unit_number;
};

static json_t *short_text(const char *text)
{
    char *printable = text ? text_printable(text, strnlen(text, LONGEST_TEXT)) : NULL;
    json_t *item =
        printable ? json_stringn(printable, text_fitting_size(printable, LONGEST_TEXT)) : NULL;
    free(printable);
    return item;
}

static json_t *function_item(tapvm_function *function, const struct listing *listing)
{
    tapvm_source start = tapvm_function_source(function, TAPVM_WHOLE_FUNCTION);
    return json_pack("{sI so so* so* sI sb so*}", "id", (json_int_t)tapvm_function_id(function),
                     "name", short_text(tapvm_function_name(function)), "source_name",
                     short_text(function_source_name(function)), "file", short_text(start.file),
                     "line", (json_int_t)start.line, "has_entry_block",
                     listing_has_entry_block(listing), "rewritten_ago_ns",
                     listing->rewritten_ns
                         ? json_integer((json_int_t)(now_ns() - listing->rewritten_ns))
                         : NULL);
}

static json_t *instruction_item(tapvm_function *function, const struct listing *listing,
                                uint32_t index)
{
    const tapvm_language *language =
        instrumenter_language(unit_instrumenter(tapvm_function_unit(function)));
    uint32_t offset = listing->offsets[index];
    tapvm_source source = tapvm_function_source(function, offset);
    char immediates[TAPVM_USDT_IMMEDIATES_SIZE];
    tapvm_function_immediates(function, offset, immediates, sizeof immediates);
    return json_pack("[I o o o? I]", (json_int_t)offset,
                     short_text(language->opcodes[listing->opcodes[index]].name),
                     short_text(immediates), short_text(source.file), (json_int_t)source.line);
}

static void list_function(struct page *page, tapvm_function *function, json_int_t position)
{
    const struct listing *listing = NULL;
    if (tapvm_function_has_body(function))
        tapvm_error_free(listing_of(function, &listing));
    if (!listing)
        return;
    json_int_t end = position + 1 + listing->instruction_count;
    for (page->position = MAX(position, page->start);
         page->position < end && page_wants_next(page);) {
        uint32_t item = (uint32_t)(page->position - 1);
        page_add(page, item ? instruction_item(function, listing, item - 1)
                            : function_item(function, listing));
    }
}

static bool list_unit(void *data, tapvm_unit *unit)
{
    struct search *search = data;
    if (unit_number(unit) != search->unit_number)
        return true;
    struct page *page = &search->page;
    for (json_int_t i = page->start >> 32;
         i < MIN(tapvm_unit_function_count(unit), INT32_MAX) && !page->full; i++)
        list_function(page, tapvm_unit_function(unit, (uint32_t)i), i << 32);
    return false;
}

tapvm_error *answer_listing(struct call *call)
{
    json_int_t first_id;
    json_error_t fault;
    if (json_unpack_ex(call->request, &fault, 0, "{sI}", "first_id", &first_id) != 0)
        return bad_arguments(&fault);
    struct search search = {.unit_number = (uint32_t)((uint64_t)first_id >> 32)};
    tapvm_error *error = page_open(&search.page, call->request, "start");
    if (error)
        return error;
    engines_visit_units(list_unit, &search);
    call->reply = page_close(&search.page, "items");
    return NULL;
}
