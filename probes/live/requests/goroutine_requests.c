/* Gives a tracer a thread's goroutines, all from one snapshot, and unwinds its samples of Go. */
#include "probes/live/requests/goroutine_requests.h"

#include "probes/base/array.h"
#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/json.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/live/engines/by_id.h"
#include "probes/live/engines/engines.h"
#include "probes/live/requests/stack_requests.h"

#include <stdlib.h>
#include <tapvm/wasm_runtime.h>

/* A further tracer takes the place of the one that began first. */
#define MOST_READERS 8

/* Guarded by the engines' lock. */
static struct reader_of_pages {
    const void *session;
    tapvm_goroutines *goroutines;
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
    tapvm_goroutines_free(reader->goroutines);
    *reader = (struct reader_of_pages){0};
}

static void keep_for(const void *session, tapvm_goroutines *goroutines)
{
    struct reader_of_pages *reader = reader_for(NULL);
    if (!reader) {
        reader = &readers[0];
        for (size_t i = 1; i < MOST_READERS; i++)
            if (readers[i].goroutines->taken_ns < reader->goroutines->taken_ns)
                reader = &readers[i];
        tapvm_goroutines_free(reader->goroutines);
    }
    *reader = (struct reader_of_pages){session, goroutines};
}

static json_t *group_item(const tapvm_goroutine_group *group)
{
    json_t *ids = json_array();
    for (size_t i = 0; i < group->ids.count; i++)
        ids = with_item(ids, json_integer((json_int_t)group->ids.items[i]));
    return json_pack("{so ss sb sb sb so so}", "ids", ids, "state", group->state, "system",
                     group->is_system, "current", group->is_current, "truncated", group->is_cut,
                     "frames", places_item(group->frames.items, group->frames.count), "created_by",
                     places_item(&group->creator, group->creator.id != 0));
}

static tapvm_goroutines *take(uint32_t thread, uint64_t since_ns)
{
    tapvm_goroutines *goroutines = NULL;
    for (size_t i = 0; !goroutines && engines_at(i); i++) {
        const tapvm_wasm_runtime *wasm = instrumenter_wasm(engines_at(i));
        if (wasm->take_goroutines)
            goroutines =
                wasm->take_goroutines(instrumenter_engine(engines_at(i)), thread, since_ns);
    }
    return goroutines;
}

static json_t *page_of(struct page *page, const tapvm_goroutines *goroutines)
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
        tapvm_goroutines *taken = take((uint32_t)thread, (uint64_t)since_ns);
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
        return usage_error("that snapshot is gone; begin again at start 0");
    call->reply = json_pack("{sb sI}", "answered", false, "since", since_ns);
    return NULL;
}

static uint64_t number_at(const json_t *list, size_t index)
{
    return (uint64_t)json_integer_value(json_array_get(list, index));
}

static uint64_t number_of(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static bool read_sample(const json_t *given, tapvm_goroutine_sample *sample)
{
    sample->stack_bytes = number_of(given, "stack_bytes");
    sample->known_bytes = number_of(given, "known_bytes");
    sample->saved_pc = number_of(given, "saved_pc");
    const json_t *words = json_object_get(given, "words"),
                 *frames = json_object_get(given, "frames");
    bool is_read = json_array_size(words) / 2 <= TAPVM_MAX_SAMPLED_WORDS &&
                   json_array_size(frames) <= TAPVM_MAX_STACK_FRAMES;
    for (size_t i = 0; is_read && i + 1 < json_array_size(words); i += 2)
        is_read = ARRAY_PUSH(&sample->words,
                             (tapvm_sampled_word){number_at(words, i), number_at(words, i + 1)});
    for (size_t i = 0; is_read && i < json_array_size(frames); i++) {
        const json_t *frame = json_array_get(frames, i);
        is_read =
            ARRAY_PUSH(&sample->frames,
                       (tapvm_place){number_at(frame, 0), (uint32_t)number_at(frame, 1),
                                     number_at(frame, 2) ? TAPVM_COMPILED : TAPVM_INTERPRETED});
    }
    return is_read;
}

struct unwinding {
    const json_t *given;
    json_t *answer;
};

static void unwind_sample(void *data, size_t index, tapvm_function *function)
{
    (void)index;
    struct unwinding *unwinding = data;
    const tapvm_unit *unit = function ? tapvm_function_unit(function) : NULL;
    const tapvm_wasm_runtime *wasm = unit ? instrumenter_wasm(unit_instrumenter(unit)) : NULL;
    tapvm_goroutine_sample sample = {0};
    tapvm_unwound_goroutine unwound = {0};
    if (wasm && wasm->unwind_goroutine && read_sample(unwinding->given, &sample) &&
        wasm->unwind_goroutine(tapvm_unit_data(unit), &sample, &unwound))
        unwinding->answer = json_pack(
            "{so sb sb}", "frames", places_item(unwound.frames.items, unwound.frames.count),
            "truncated", unwound.is_cut, "scheduler", unwound.is_of_scheduler);
    else
        unwinding->answer = json_null();
    free(sample.words.items);
    free(sample.frames.items);
    free(unwound.frames.items);
}

tapvm_error *answer_unwind(struct call *call)
{
    const json_t *samples = json_object_get(call->request, "samples");
    if (!json_is_array(samples))
        return usage_error("'samples' must be a list");
    struct page page;
    tapvm_error *error = page_open(&page, call->request, "start");
    if (error)
        return error;
    for (size_t i = 0; i < json_array_size(samples) && !page.full; i++) {
        if (!page_wants_next(&page))
            continue;
        struct unwinding unwinding = {json_array_get(samples, i), NULL};
        uint64_t id = number_of(unwinding.given, "first_id");
        functions_visit_by_id(&id, 1, unwind_sample, &unwinding);
        page_add(&page, unwinding.answer);
    }
    call->reply = page_close(&page, "samples");
    return NULL;
}
