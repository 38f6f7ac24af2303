/* Fetches names through the control channel. */
#include "bpf/tapstat/target/frame_names.h"

#include "bpf/tapstat/os/module_warning.h"
#include "bpf/tapstat/target/module_copies.h"
#include "probes/base/error.h"
#include "probes/base/json.h"
#include "probes/base/near_line.h"
#include "probes/base/text.h"

#include <sys/param.h>

/* A pair takes at most 44 bytes. */
#define PAIRS_PER_REQUEST (CONTROL_MAX_REQUEST_BYTES / 64)
#define QUESTIONS_BYTES (CONTROL_MAX_REQUEST_BYTES - 256)
/* Longer than any that an honest VM sends. With its NUL. */
#define LONGEST_TEXT_BYTES ((32 << 10) + 1)

tapvm_error *check_patience(uint64_t first_asked_ns)
{
    return now_ns() - first_asked_ns < ANSWER_LIMIT_NS
               ? NULL
               : tapvm_error_new(TAPVM_ERROR_LIMIT, "it answers too slowly");
}

/* Lowers *count to as many as fit. */
static json_t *pairs_of(const struct questions *questions, size_t first, size_t *count)
{
    json_t *pairs = json_array();
    for (size_t i = 0, bytes = 0; i < *count; i++) {
        json_t *pair = questions->pair(questions->context, first + i);
        bytes += questions->are_large ? json_dumpb(pair, NULL, 0, JSON_COMPACT) + 1 : 0;
        if (bytes > QUESTIONS_BYTES) {
            json_decref(pair);
            *count = MAX(i, 1);
            return json_pack("{so}", questions->key, i ? pairs : with_item(pairs, json_null()));
        }
        pairs = with_item(pairs, pair);
    }
    return json_pack("{so}", questions->key, pairs);
}

static tapvm_error *ask_next(struct process *process, const struct questions *questions,
                             size_t *next)
{
    size_t count = MIN(questions->end - *next, PAIRS_PER_REQUEST);
    json_t *arguments = pairs_of(questions, *next, &count);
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

const char *intern_reply_text(struct set *texts, const char *text)
{
    return intern_printable(texts, text ? text : "",
                            texts->bytes < MAX_TEXTS_BYTES ? LONGEST_TEXT_BYTES : 0);
}

const void *intern_reply_bytes(struct set *texts, const void *bytes, size_t size)
{
    return set_add_within(texts, texts->bytes < MAX_TEXTS_BYTES ? SIZE_MAX : 0, bytes, size,
                          size + 1);
}

const char *intern_reply_member(struct set *texts, const json_t *object, const char *key)
{
    return intern_reply_text(texts, json_string_value(json_object_get(object, key)));
}

struct source_frame frame_source(const struct frame_name *frame, size_t level)
{
    struct source_frame source = {.file = frame->file, .line = frame->line};
    if (level > 0)
        source = frame->inlined[level];
    if (level + 1 < frame->inlined_count)
        source.function = frame->inlined[level].function;
    else
        source.function = frame->source_name ? frame->source_name : frame->name;
    return source;
}

void frame_set_inlined(struct frame_name *frame, struct set *texts,
                       const struct source_frame *sources, size_t count)
{
    frame->inlined_count = 0;
    if (count < 2)
        return;
    struct source_frame copies[SOURCE_MAX_FRAMES];
    for (size_t i = 0; i < count; i++) {
        copies[i] = (struct source_frame){.function = intern_reply_text(texts, sources[i].function),
                                          .file = intern_reply_text(texts, sources[i].file),
                                          .line = sources[i].line};
        if (!copies[i].function || !copies[i].file)
            return;
    }
    frame->inlined = intern_reply_bytes(texts, copies, count * sizeof *copies);
    frame->inlined_count = frame->inlined ? (uint32_t)count : 0;
}

static json_int_t integer_at(const json_t *array, size_t index)
{
    return json_integer_value(json_array_get(array, index));
}

struct frame_name *frame_names_add(struct frame_names *names, const json_t *frame)
{
    struct place place = {.id = (uint64_t)integer_at(frame, 0),
                          .offset = (uint32_t)integer_at(frame, 1),
                          .tier = (uint32_t)MIN((uint64_t)integer_at(frame, 2), TIER_SUSPENDED)};
    return set_add_within(&names->places, MAX_FRAME_NAMES, &place, sizeof place,
                          sizeof(struct frame_name));
}

static json_t *place_pair(void *context, size_t index)
{
    const struct frame_names *names = context;
    const struct place *place = names->places.items[index];
    return json_pack("[II]", (json_int_t)place->id, (json_int_t)place->offset);
}

static void take_inlined(struct frame_name *frame, struct set *texts, const json_t *list)
{
    struct source_frame sources[SOURCE_MAX_FRAMES];
    size_t count = MIN(json_array_size(list), COUNT_OF(sources));
    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_array_get(list, i + 1 < count ? i : json_array_size(list) - 1);
        sources[i] = (struct source_frame){
            .function = json_string_value(json_object_get(item, "function")),
            .file = json_string_value(json_object_get(item, "file")),
            .line = (uint32_t)json_integer_value(json_object_get(item, "line"))};
    }
    frame_set_inlined(frame, texts, sources, count);
}

static void take_name(void *context, size_t index, const json_t *answer)
{
    struct frame_names *names = context;
    struct frame_name *frame = names->places.items[index];
    names->fetched = index + 1;
    frame->line = (uint32_t)json_integer_value(json_object_get(answer, "line"));
    frame->module = intern_reply_member(&names->texts, answer, "module");
    frame->file = intern_reply_member(&names->texts, answer, "file");
    if (json_is_object(answer) && frame->module && frame->file)
        frame->name = intern_reply_member(&names->texts, answer, "name");
    if (json_string_length(json_object_get(answer, "source_name")) > 0)
        frame->source_name = intern_reply_member(&names->texts, answer, "source_name");
    take_inlined(frame, &names->texts, json_object_get(answer, "inlined"));
    const char *warning = intern_reply_member(&names->texts, answer, "warning");
    if (frame->module && warning)
        warn_of_module(frame->module, warning);
}

struct copied_function {
    const struct wasm_module *wasm;
    uint32_t index;
};

static size_t read_frames(void *context, uint32_t offset,
                          tapvm_source_frame frames[static TAPVM_MAX_SOURCE_FRAMES])
{
    const struct copied_function *function = context;
    struct source_frame found[SOURCE_MAX_FRAMES];
    size_t count =
        wasm_source_frames(function->wasm, function->index, offset, found, COUNT_OF(found));
    for (size_t i = 0; i < count; i++)
        frames[i] = (tapvm_source_frame){found[i].function, {found[i].file, found[i].line, 0}};
    return count;
}

void frame_improve(struct frame_name *frame, struct set *texts, struct module_copies *copies,
                   pid_t pid)
{
    uint64_t id = frame->place.id;
    uint32_t offset = frame->place.offset;
    frame->build_id = intern_reply_text(texts, module_copies_build_id(copies, pid, id));
    struct copied_function function = {module_copies_find_better(copies, pid, id), (uint32_t)id};
    if (!function.wasm)
        return;
    frame->name =
        intern_reply_text(texts, module_copies_better_name(copies, pid, id)) ?: frame->name;
    tapvm_source_frame frames[TAPVM_MAX_SOURCE_FRAMES];
    size_t count = read_frames(&function, offset, frames);
    tapvm_source source = source_near(read_frames, &function, offset, frames, count);
    const char *file = source.file ? intern_reply_text(texts, source.file) : NULL;
    if (!file)
        return;
    frame->file = file;
    frame->line = source.line;
    struct source_frame sources[SOURCE_MAX_FRAMES];
    frame_set_inlined(
        frame, texts, sources,
        wasm_source_frames(function.wasm, function.index, offset, sources, COUNT_OF(sources)));
}

tapvm_error *frame_names_fetch(struct frame_names *names, struct process *process)
{
    struct questions questions = {.request = "symbols",
                                  .key = "places",
                                  .first = names->fetched,
                                  .end = names->places.count,
                                  .context = names,
                                  .pair = place_pair,
                                  .take_answer = take_name};
    tapvm_error *error = ask_questions(process, &questions);
    for (size_t i = questions.first; i < names->fetched; i++) {
        struct frame_name *frame = names->places.items[i];
        if (frame->name)
            frame_improve(frame, &names->texts, process->copies, process->pid);
    }
    return error;
}

void frame_names_clear(struct frame_names *names)
{
    set_clear(&names->places);
    set_clear(&names->texts);
    set_clear(&names->variables);
    names->fetched = 0;
}
