/* Builds replies, and cuts lists into pages that fit in one. */
#include "probes/live/requests/request.h"

#include "probes/base/text.h"
#include "probes/control/protocol.h"

#include <stdlib.h>

/* A page ends with the item that passes PAGE_BYTES. Escapes can double a name. */
#define PAGE_BYTES (CONTROL_MAX_REPLY_BYTES / 2)
#define LONGEST_NAME (CONTROL_MAX_REPLY_BYTES / 8)

tapvm_error *bad_arguments(const json_error_t *fault)
{
    return tapvm_error_new(TAPVM_ERROR_USAGE, "bad arguments: %s", fault->text);
}

json_t *name_text(const char *name)
{
    return json_stringn(name, text_fitting_size(name, LONGEST_NAME));
}

json_t *language_json(char *text)
{
    json_t *json = text ? json_loads(text, 0, NULL) : NULL;
    free(text);
    return json;
}

tapvm_error *page_open(struct page *page, json_t *request, const char *start_key)
{
    *page = (struct page){.limit = INT64_MAX};
    json_error_t fault;
    if (json_unpack_ex(request, &fault, 0, "{s?I s?I}", start_key, &page->start, "limit",
                       &page->limit) != 0)
        return bad_arguments(&fault);
    if (page->start < 0 || page->limit < 1)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "'%s' is below 0 or 'limit' below 1", start_key);
    page->items = json_array();
    return NULL;
}

bool page_wants_next(struct page *page)
{
    page->full =
        page->bytes >= PAGE_BYTES || (json_int_t)json_array_size(page->items) >= page->limit;
    return !page->full && page->position++ >= page->start;
}

void page_add(struct page *page, json_t *item)
{
    page->bytes += json_dumpb(item, NULL, 0, JSON_COMPACT) + 1;
    page->failed |= json_array_append_new(page->items, item) != 0;
}

json_t *page_close(struct page *page, const char *key)
{
    if (page->failed) {
        json_decref(page->items);
        return NULL;
    }
    return json_pack("{so so*}", key, page->items, "next",
                     page->full ? json_integer(page->position) : NULL);
}
