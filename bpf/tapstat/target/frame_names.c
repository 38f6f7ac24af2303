/* Fetches symbols through the control channel. */
#include "bpf/tapstat/target/frame_names.h"

#include "probes/base/error.h"
#include "probes/base/json.h"

#include <sys/param.h>

/* A pair takes at most 44 bytes. */
#define PAIRS_PER_REQUEST (CONTROL_MAX_REQUEST_BYTES / 64)

tapvm_error *check_patience(uint64_t first_asked_ns)
{
    return now_ns() - first_asked_ns < ANSWER_LIMIT_NS
               ? NULL
               : tapvm_error_new(TAPVM_ERROR_LIMIT, "it answers too slowly");
}

static json_t *pairs_of(const struct questions *questions, size_t first, size_t count)
{
    json_t *pairs = json_array();
    for (size_t i = first; i < first + count; i++)
        pairs = with_item(pairs, questions->pair(questions->context, i));
    return json_pack("{so}", questions->key, pairs);
}

static tapvm_error *ask_next(struct process *process, const struct questions *questions,
                             size_t *next)
{
    size_t count = MIN(questions->end - *next, PAIRS_PER_REQUEST);
    json_t *arguments = pairs_of(questions, *next, count);
    json_t *reply;
    tapvm_error *error = arguments ? process_call(process, questions->request, arguments, &reply)
                                   : error_out_of_memory();
    if (!arguments || error)
        return error;
    const json_t *page = json_object_get(reply, questions->key);
    if (json_array_size(page) == 0 || json_array_size(page) > count)
        error = tapvm_error_new(TAPVM_ERROR_USAGE, "its reply to '%s' is malformed",
                                questions->request);
    for (size_t i = 0; !error && i < json_array_size(page); i++)
        questions->take_answer(questions->context, (*next)++, json_array_get(page, i));
    json_decref(reply);
    return error;
}

tapvm_error *ask_questions(struct process *process, const struct questions *questions)
{
    uint64_t first_asked_ns = now_ns();
    tapvm_error *error = NULL;
    for (size_t next = questions->first; !error && next < questions->end;) {
        error = check_patience(first_asked_ns);
        if (!error)
            error = ask_next(process, questions, &next);
    }
    return error;
}

static json_int_t integer_at(const json_t *array, size_t index)
{
    return json_integer_value(json_array_get(array, index));
}

struct symbol *symbols_add(struct symbols *symbols, const json_t *frame)
{
    struct place place = {.id = (uint64_t)integer_at(frame, 0),
                          .offset = (uint32_t)integer_at(frame, 1),
                          .tier = integer_at(frame, 2) ? TAPVM_COMPILED : TAPVM_INTERPRETED};
    return set_add_within(&symbols->places, MAX_SYMBOLS, &place, sizeof place,
                          sizeof(struct symbol));
}

static json_t *place_pair(void *context, size_t index)
{
    const struct symbols *symbols = context;
    const struct place *place = symbols->places.list.items[index];
    return json_pack("[II]", (json_int_t)place->id, (json_int_t)place->offset);
}

static void take_symbol(void *context, size_t index, const json_t *answer)
{
    struct symbols *symbols = context;
    struct symbol *symbol = symbols->places.list.items[index];
    symbols->fetched = index + 1;
    symbol->line = (uint32_t)json_integer_value(json_object_get(answer, "line"));
    symbol->module = texts_add_member(&symbols->texts, answer, "module");
    symbol->file = texts_add_member(&symbols->texts, answer, "file");
    if (json_is_object(answer) && symbol->module && symbol->file)
        symbol->name = texts_add_member(&symbols->texts, answer, "name");
}

tapvm_error *symbols_fetch(struct symbols *symbols, struct process *process)
{
    return ask_questions(process, &(struct questions){.request = "symbols",
                                                      .key = "places",
                                                      .first = symbols->fetched,
                                                      .end = symbols->places.list.count,
                                                      .context = symbols,
                                                      .pair = place_pair,
                                                      .take_answer = take_symbol});
}

void symbols_clear(struct symbols *symbols)
{
    set_clear(&symbols->places);
    set_clear(&symbols->texts);
    symbols->fetched = 0;
}
