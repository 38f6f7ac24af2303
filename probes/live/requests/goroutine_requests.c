/* Gives a tracer a thread's goroutines. All the pages come from one snapshot. */
#include "probes/live/requests/goroutine_requests.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/json.h"
#include "probes/core/goroutines.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/live/engines/engines.h"
#include "probes/live/requests/stack_requests.h"

/* A further tracer takes the place of the one that began first. */
#define MOST_READERS 8

/* Guarded by the engines' lock. */
static struct reader_of_pages {
    const void *session;
    struct goroutines *goroutines;
} readers[MOST_READERS];

static struct reader_of_pages *reader_for(const void *session)
{
    for (size_t i = 0; i < MOST_READERS; i++)
        if (readers[i].session == session)
            return &readers[i];
    return NULL;
}

void goroutine_pages_drop(const void *session)
{
    struct reader_of_pages *reader = reader_for(session);
    if (!reader)
        return;
    goroutines_free(reader->goroutines);
    *reader = (struct reader_of_pages){0};
}

static void keep_for(const void *session, struct goroutines *goroutines)
{
    struct reader_of_pages *reader = reader_for(NULL);
    if (!reader) {
        reader = &readers[0];
        for (size_t i = 1; i < MOST_READERS; i++)
            if (readers[i].goroutines->taken_ns < reader->goroutines->taken_ns)
                reader = &readers[i];
        goroutines_free(reader->goroutines);
    }
    *reader = (struct reader_of_pages){session, goroutines};
}

static json_t *group_item(const struct goroutine_group *group)
{
    json_t *ids = json_array();
    for (size_t i = 0; i < group->ids.count; i++)
        ids = with_item(ids, json_integer((json_int_t)group->ids.items[i]));
    return json_pack("{so ss sb sb sb so so}", "ids", ids, "state", group->state, "system",
                     group->is_system, "current", group->is_current, "truncated", group->is_cut,
                     "frames", places_item(group->frames.items, group->frames.count), "created_by",
                     places_item(&group->creator, group->creator.id != 0));
}

static struct goroutines *take(uint32_t thread, uint64_t since_ns)
{
    struct goroutines *goroutines = NULL;
    for (size_t i = 0; !goroutines && engines_at(i); i++) {
        const struct runtime_hooks *hooks = instrumenter_hooks(engines_at(i));
        if (hooks && hooks->take_goroutines)
            goroutines =
                hooks->take_goroutines(instrumenter_engine(engines_at(i)), thread, since_ns);
    }
    return goroutines;
}

static json_t *page_of(struct page *page, const struct goroutines *goroutines)
{
    for (size_t i = 0; i < goroutines->groups.count && !page->full; i++)
        if (page_wants_next(page))
            page_add(page, group_item(&goroutines->groups.items[i]));
    return with_members(
        page_close(page, "groups"),
        json_pack("{sb sb sI sI}", "answered", true, "listed", !goroutines->is_unlisted, "left_out",
                  (json_int_t)goroutines->left_out, "pause_ns", (json_int_t)goroutines->pause_ns));
}

tapvm_error *answer_goroutines(struct call *call)
{
    json_int_t thread, since_ns = (json_int_t)now_ns();
    json_error_t fault;
    if (json_unpack_ex(call->request, &fault, 0, "{sI s?I}", "thread", &thread, "since", &since_ns))
        return bad_arguments(&fault);
    struct page page;
    tapvm_error *error = page_open(&page, call->request, "start");
    if (error)
        return error;
    if (page.start == 0) {
        goroutine_pages_drop(call->session);
        struct goroutines *taken = take((uint32_t)thread, (uint64_t)since_ns);
        if (taken)
            keep_for(call->session, taken);
    }
    const struct reader_of_pages *reader = reader_for(call->session);
    if (reader) {
        call->reply = page_of(&page, reader->goroutines);
        if (!page.full)
            goroutine_pages_drop(call->session);
        return NULL;
    }
    json_decref(page.items);
    if (page.start > 0)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "that snapshot is gone; begin again at start 0");
    call->reply = json_pack("{sb sI}", "answered", false, "since", since_ns);
    return NULL;
}
