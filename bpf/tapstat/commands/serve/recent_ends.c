/* Counts repeats in one entry, and lets no one module push out the others. */
#include "bpf/tapstat/commands/serve/recent_ends.h"

#include "probes/base/clock.h"
#include "probes/base/json.h"
#include "probes/base/text.h"

#define MAX_ENDS 256
#define MAX_MODULE_ENDS 32
#define MAX_LINES 256
#define FIELDS 3

static json_t *frame_json(const char *line, const char *end)
{
    json_t *fields = json_array();
    for (size_t i = 0; i < FIELDS && line < end; i++) {
        size_t size = strcspn(line, "\t\n");
        char *text = text_printable(line, size);
        fields = with_item(fields, json_string(text));
        free(text);
        line += size + 1;
    }
    return fields;
}

static json_t *backtrace_json(const char *text)
{
    json_t *frames = json_array();
    for (const char *end; json_array_size(frames) < MAX_LINES && (end = strchr(text, '\n'));
         text = end + 1)
        frames = with_item(frames, frame_json(text, end));
    return frames;
}

static void remove_at(struct recent_ends *ends, size_t index)
{
    struct recent_end *end = &ends->all.items[index];
    free(end->module);
    json_decref(end->labels);
    json_decref(end->story);
    ARRAY_REMOVE(&ends->all, index);
}

static bool has_frames(const struct recent_end *end)
{
    return json_object_get(end->story, "frames");
}

/* Takes over the count of an entry that `latest` repeats. */
static void make_room(struct recent_ends *ends, struct recent_end *latest)
{
    size_t of_module = 0;
    for (size_t i = ends->all.count; i-- > 0;) {
        const struct recent_end *end = &ends->all.items[i];
        if (strcmp(end->module, latest->module) != 0)
            continue;
        bool is_same_guest = end->pid == latest->pid && (end->labels == latest->labels ||
                                                         json_equal(end->labels, latest->labels));
        if (is_same_guest && json_equal(end->story, latest->story)) {
            latest->number = end->number;
            latest->count += end->count;
            remove_at(ends, i);
            continue;
        }
        /* A trap's tally may be collected just before its backtrace arrives. */
        bool is_superseded = is_same_guest && has_frames(latest) && !has_frames(end);
        if (is_superseded || ++of_module >= MAX_MODULE_ENDS)
            remove_at(ends, i);
    }
    if (ends->all.count == MAX_ENDS)
        remove_at(ends, 0);
}

void recent_ends_add(struct recent_ends *ends, const struct guest *guest, const char *cause,
                     const char *message, const char *backtrace, uint64_t count)
{
    char rooms[2][MAX_LABEL_BYTES + 1];
    struct recent_end end = {.number = ++ends->last_number,
                             .pid = guest->key.pid,
                             .module = strdup(guest->key.module),
                             .story =
                                 json_pack("{ss ss so*}", "cause", sheet_shorten(cause, rooms[0]),
                                           "message", sheet_shorten(message, rooms[1]), "frames",
                                           backtrace ? backtrace_json(backtrace) : NULL),
                             .count = count,
                             .unix_ns = unix_now_ns()};
    if (!end.module || !end.story || !ARRAY_RESERVE(&ends->all, ends->all.count + 1)) {
        free(end.module);
        json_decref(end.story);
        return;
    }
    end.labels = json_incref(guest->labels);
    make_room(ends, &end);
    ends->all.items[ends->all.count++] = end;
}

void recent_ends_free(struct recent_ends *ends)
{
    while (ends->all.count > 0)
        remove_at(ends, ends->all.count - 1);
    free(ends->all.items);
}
