/* What the answers to control requests are made with. */
#ifndef PROBES_LIVE_REQUESTS_REQUEST_H
#define PROBES_LIVE_REQUESTS_REQUEST_H

#include <jansson.h>
#include <tapvm/base.h>

struct call {
    const void *session;
    json_t *request;
    json_t *reply; /* left NULL without memory */
};

tapvm_error *bad_arguments(const json_error_t *fault);

/* Cut to what a reply has room for. */
json_t *name_text(const char *name);

/* Parses and frees what a language has returned. NULL if that is NULL, or no JSON. */
json_t *language_json(char *text);

/* One reply's part of a list whose items have rising positions. */
struct page {
    json_int_t start, limit; /* as asked for */
    json_int_t position;     /* of the item to be offered next */
    json_t *items;
    size_t bytes;
    bool full, failed;
};

tapvm_error *page_open(struct page *page, json_t *request, const char *start_key);
/* Whether the next item belongs on the page. */
bool page_wants_next(struct page *page);
/* Takes over the item; NULL fails the page. */
void page_add(struct page *page, json_t *item);
/* The reply, with the items under `key`. */
json_t *page_close(struct page *page, const char *key);

#endif
