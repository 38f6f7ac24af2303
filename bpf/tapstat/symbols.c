/* Fetches stacks and symbols. Nothing in a reply is trusted. */
#include "bpf/tapstat/symbols.h"

#include "probes/support/error.h"

/* A pair takes at most 44 bytes. */
#define PAIRS_PER_REQUEST (CONTROL_MAX_REQUEST_BYTES / 64)
#define MAX_THREADS (1 << 20)

static json_int_t integer_at(const json_t *array, size_t index)
{
    return json_integer_value(json_array_get(array, index));
}

const struct symbol *symbols_add(struct symbols *symbols, const json_t *frame)
{
    struct place place = {.id = (uint64_t)integer_at(frame, 0),
                          .offset = (uint32_t)integer_at(frame, 1),
                          .tier = integer_at(frame, 2) ? TAPVM_COMPILED : TAPVM_INTERPRETED};
    return table_add(&symbols->places, &place, sizeof place, sizeof(struct symbol));
}

static tapvm_error *ask_about_next(struct process *process, const char *request, const char *key,
                                   const json_t *pairs, json_t *answers)
{
    json_t *some = json_array();
    size_t first = json_array_size(answers);
    for (size_t i = first; i < json_array_size(pairs) && i < first + PAIRS_PER_REQUEST; i++)
        json_array_append(some, json_array_get(pairs, i));
    size_t asked = json_array_size(some);
    json_t *reply;
    tapvm_error *error = process_call(process, request, json_pack("{so}", key, some), &reply);
    if (error)
        return error;
    json_t *page = json_object_get(reply, key);
    if (json_array_size(page) == 0 || json_array_size(page) > asked)
        error = tapvm_error_new(TAPVM_ERROR_USAGE, "its reply to '%s' is malformed", request);
    else if (json_array_extend(answers, page) != 0)
        error = error_out_of_memory();
    json_decref(reply);
    return error;
}

tapvm_error *ask_about_pairs(struct process *process, const char *request, const char *key,
                             json_t *pairs, json_t **answers)
{
    *answers = json_array();
    tapvm_error *error = pairs && *answers ? NULL : error_out_of_memory();
    while (!error && json_array_size(*answers) < json_array_size(pairs))
        error = ask_about_next(process, request, key, pairs, *answers);
    json_decref(pairs);
    return error;
}

static const char *text_member(struct symbols *symbols, const json_t *object, const char *key)
{
    return table_add_text(&symbols->texts, json_string_value(json_object_get(object, key)));
}

static void fill(struct symbols *symbols, struct symbol *symbol, const json_t *answer)
{
    symbol->line = (uint32_t)json_integer_value(json_object_get(answer, "line"));
    symbol->module = text_member(symbols, answer, "module");
    symbol->file = text_member(symbols, answer, "file");
    if (symbol->module && symbol->file)
        symbol->name = text_member(symbols, answer, "name");
}

tapvm_error *symbols_fetch(struct symbols *symbols, struct process *process)
{
    json_t *pairs = json_array();
    for (size_t i = symbols->fetched; i < symbols->places.list.count; i++) {
        const struct place *place = symbols->places.list.items[i];
        json_t *pair = json_pack("[II]", (json_int_t)place->id, (json_int_t)place->offset);
        if (json_array_append_new(pairs, pair) != 0) {
            json_decref(pairs);
            return error_out_of_memory();
        }
    }
    json_t *answers;
    tapvm_error *error = ask_about_pairs(process, "symbols", "places", pairs, &answers);
    for (size_t i = 0; i < json_array_size(answers); i++, symbols->fetched++)
        if (json_is_object(json_array_get(answers, i)))
            fill(symbols, symbols->places.list.items[symbols->fetched], json_array_get(answers, i));
    json_decref(answers);
    return error;
}

tapvm_error *symbols_fetch_for(struct symbols *symbols, struct process *process,
                               const json_t *threads)
{
    for (size_t i = 0; i < json_array_size(threads); i++) {
        const json_t *frames = json_object_get(json_array_get(threads, i), "frames");
        for (size_t j = 0; j < json_array_size(frames); j++)
            if (!symbols_add(symbols, json_array_get(frames, j)))
                return error_out_of_memory();
    }
    return symbols_fetch(symbols, process);
}

void symbols_clear(struct symbols *symbols)
{
    table_clear(&symbols->places);
    table_clear(&symbols->texts);
    symbols->fetched = 0;
}

tapvm_error *ask_stacks(struct process *process, json_int_t *since, json_t **threads)
{
    json_decref(*threads);
    *threads = json_array();
    for (json_int_t start = 0; json_array_size(*threads) < MAX_THREADS;) {
        json_t *arguments = json_pack("{sI sb so*}", "start", start, "ask", since && start == 0,
                                      "since", since && *since ? json_integer(*since) : NULL);
        json_t *reply;
        tapvm_error *error = process_call(process, "stacks", arguments, &reply);
        if (error)
            return error;
        if (since)
            *since = json_integer_value(json_object_get(reply, "since"));
        json_int_t next = json_integer_value(json_object_get(reply, "next"));
        json_t *page = json_object_get(reply, "threads");
        bool is_last = next <= start || json_array_size(page) == 0;
        bool is_kept = json_array_extend(*threads, page) == 0;
        json_decref(reply);
        if (!is_kept)
            break;
        if (is_last)
            return NULL;
        start = next;
    }
    return tapvm_error_new(TAPVM_ERROR_USAGE, "its reply to 'stacks' is malformed or too large");
}
