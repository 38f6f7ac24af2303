/* Sums the guests of a view. The limits here and on the guests bound what a request costs. */
#include "bpf/tapstat/commands/serve/page_view.h"

#include "bpf/tapstat/target/target_labels.h"
#include "probes/base/error.h"
#include "probes/base/json.h"
#include "probes/base/quantity.h"

#include <sys/param.h>

#define MERGED_ROWS 20000
#define SHOWN_ROWS 100
#define SHOWN_GUESTS 1000
#define SHOWN_ENDS 50
#define SHOWN_CHOICES 1000
#define NAMED_MEMORIES 5

/* The guests that are in a view, and the numbers of the samples that there are. */
struct chosen {
    ARRAY(const struct guest *) guests;
    uint64_t first_sample, end_sample;
};

static const char *given(const struct http_request *request, const char *name)
{
    const char *value = http_argument(request, name);
    return value && *value ? value : NULL;
}

tapvm_error *view_read(const struct http_request *request, struct view *view)
{
    *view = (struct view){.module = given(request, "module")};
    const char *pid = given(request, "pid"), *label = given(request, "label");
    uint64_t number = 0;
    tapvm_error *error = pid ? count_parse(pid, &number) : NULL;
    if (error || (pid && (number == 0 || number > INT32_MAX))) {
        tapvm_error_free(error);
        return usage_error("pid in the address must be the number of a process");
    }
    view->pid = (uint32_t)number;
    if (!label)
        return NULL;
    size_t size = strcspn(label, "=");
    if (size == 0 || size > MAX_LABEL_KEY_BYTES || !label[size])
        return usage_error("label in the address must be KEY=VALUE");
    memcpy(view->label_key, label, size);
    view->label_value = label + size + 1;
    return NULL;
}

static bool view_has(const struct view *view, uint32_t pid, const char *module,
                     const json_t *labels)
{
    return (!view->pid || view->pid == pid) &&
           (!view->module || (module && strcmp(view->module, module) == 0)) &&
           (!view->label_value ||
            strcmp(view->label_value, label_in(labels, view->label_key)) == 0);
}

static json_t *figures_json(const uint64_t figures[static FIGURE_COUNT])
{
#define FIGURE_KEY(id, key) key,
    static const char *const keys[] = {FIGURES(FIGURE_KEY)};
    json_t *object = json_object();
    for (size_t i = 0; object && i < FIGURE_COUNT; i++) {
        if (json_object_set_new(object, keys[i], json_integer((json_int_t)figures[i])) != 0) {
            json_decref(object);
            object = NULL;
        }
    }
    return object;
}

static json_t *samples_json(const struct chosen *chosen, const struct activity *activity)
{
    uint64_t sums[SAMPLE_COUNT][FIGURE_COUNT] = {0};
    for (size_t i = 0; i < chosen->guests.count; i++)
        for (size_t slot = 0; slot < SAMPLE_COUNT; slot++)
            for (size_t figure = 0; figure < FIGURE_COUNT; figure++)
                sums[slot][figure] += chosen->guests.items[i]->history[slot][figure];
    json_t *array = json_array();
    for (uint64_t i = chosen->first_sample; i < chosen->end_sample; i++) {
        const struct sample *sample = &activity->samples[i % SAMPLE_COUNT];
        json_t *times = json_pack("{sf sI}", "seconds", (double)sample->duration_ns / NS_PER_S,
                                  "unix_ns", sample->end_unix_ns);
        array = with_item(array, with_members(times, figures_json(sums[i % SAMPLE_COUNT])));
    }
    return array;
}

/* Many guests share the rows that may be merged, and each gives its hottest. */
static json_t *ranked_json(const struct chosen *chosen, enum ranked which)
{
    size_t busy = 0;
    for (size_t i = 0; i < chosen->guests.count; i++)
        busy += sheet_count(&chosen->guests.items[i]->rankings[which]) > 0;
    struct sheet whole = ranking_empty();
    for (size_t i = 0; i < chosen->guests.count; i++) {
        const struct guest *guest = chosen->guests.items[i];
        ranking_merge(&whole, &guest->rankings[which],
                      which != RANKED_OPCODES ? guest->key.module : NULL,
                      MERGED_ROWS / MAX(busy, 1));
    }
    json_t *rows =
        ranking_json(&whole, which == RANKED_TYPES ? "bytes" : "instructions", SHOWN_ROWS);
    rows_clear(&whole.rows);
    return rows;
}

static bool has_had_memory(const struct guest *guest)
{
    for (size_t slot = 0; slot < SAMPLE_COUNT; slot++)
        if (guest->history[slot][FIGURE_MEMORY_BYTES] > 0)
            return true;
    return false;
}

/* The largest memories over time. Those of one module add up if there are too many to name. */
static json_t *memories_json(const struct chosen *chosen, const struct view *view)
{
    size_t count = 0;
    for (size_t i = 0; i < chosen->guests.count; i++)
        count += has_had_memory(chosen->guests.items[i]);
    bool is_by_process = view->module || count <= NAMED_MEMORIES;
    struct sheet sums = {.value_count = 1 + SAMPLE_COUNT};
    for (size_t i = 0; i < chosen->guests.count; i++) {
        const struct guest *guest = chosen->guests.items[i];
        struct row_key key = {.pid = is_by_process ? guest->key.pid : 0, .name = guest->key.module};
        struct sheet_row *row = has_had_memory(guest) ? sheet_find(&sums, key, true) : NULL;
        for (size_t slot = 0; row && slot < SAMPLE_COUNT; slot++) {
            row->values[0] += guest->history[slot][FIGURE_MEMORY_BYTES];
            row->values[1 + slot] += guest->history[slot][FIGURE_MEMORY_BYTES];
        }
    }
    sheet_sort(&sums);
    json_t *array = json_array();
    for (size_t i = 0; i < MIN(sheet_count(&sums), NAMED_MEMORIES); i++) {
        const struct sheet_row *row = sheet_at(&sums, i);
        json_t *values = json_array();
        for (uint64_t sample = chosen->first_sample; sample < chosen->end_sample; sample++)
            values =
                with_item(values, json_integer((json_int_t)row->values[1 + sample % SAMPLE_COUNT]));
        array = with_item(array, json_pack("{si ss so}", "pid", row->labels.pid, "module",
                                           row->labels.name, "values", values));
    }
    rows_clear(&sums.rows);
    return array;
}

static json_t *guests_json(const struct chosen *chosen)
{
    static const char *const states[] = {
        [GUEST_RUNNING] = "running", [GUEST_IDLE] = "idle",     [GUEST_PREPARING] = "preparing",
        [GUEST_STOPPED] = "stopped", [GUEST_SILENT] = "silent", [GUEST_UNLOADED] = "unloaded",
        [GUEST_ENDED] = "ended"};
    uint64_t last = chosen->end_sample - 1;
    json_t *array = json_array();
    for (size_t i = 0; i < MIN(chosen->guests.count, SHOWN_GUESTS); i++) {
        const struct guest *guest = chosen->guests.items[i];
        // clang-format off
        json_t *item = json_pack(
            "{si ss? sO* ss ss* sI}",
            "pid", guest->key.pid,
            "module", guest->key.module,
            "labels", guest->labels,
            "state", states[guest->state],
            "failure", guest_has_ended(guest) && guest->failure[0] ? guest->failure : NULL,
            "last_unix_ns", guest->last_unix_ns);
        // clang-format on
        array =
            with_item(array, with_members(item, figures_json(guest->history[last % SAMPLE_COUNT])));
    }
    return array;
}

/* The living come first, in order of pid. */
static size_t count_processes(const struct chosen *chosen)
{
    size_t count = 0;
    for (size_t i = 0; i < chosen->guests.count; i++) {
        const struct guest *guest = chosen->guests.items[i];
        count += !guest_has_ended(guest) &&
                 (i == 0 || chosen->guests.items[i - 1]->key.pid != guest->key.pid);
    }
    return count;
}

static json_t *ends_json(const struct recent_ends *ends, const struct view *view)
{
    json_t *array = json_array();
    for (size_t i = ends->all.count; i-- > 0 && json_array_size(array) < SHOWN_ENDS;) {
        const struct recent_end *end = &ends->all.items[i];
        if (!view_has(view, end->pid, end->module, end->labels))
            continue;
        json_t *item = json_pack("{sI si ss sO* sI sI}", "number", end->number, "pid", end->pid,
                                 "module", end->module, "labels", end->labels, "count", end->count,
                                 "unix_ns", end->unix_ns);
        array = with_item(array, with_members(item, json_incref(end->story)));
    }
    return array;
}

static void offer(json_t *choices, const char *value, const char *note)
{
    if (json_object_size(choices) < SHOWN_CHOICES && !json_object_get(choices, value))
        json_object_set_new(choices, value, json_string(note));
}

/* For each argument of a view, the values that it may have and a note on each. */
static json_t *choices_json(const struct guests *guests)
{
    json_t *pids = json_object(), *modules = json_object(), *labels = json_object();
    char text[MAX_LABEL_KEY_BYTES + MAX_LABEL_BYTES + sizeof "="];
    for (size_t i = 0; i < guests->rows.all.count; i++) {
        const struct guest *guest = guests_at(guests, i);
        snprintf(text, sizeof text, "%u", guest->key.pid);
        if (guest->key.pid)
            offer(pids, text, guest->key.module ?: "");
        if (guest->key.module)
            offer(modules, guest->key.module, "");
        const char *key;
        json_t *value;
        json_object_foreach(guest->labels, key, value) {
            snprintf(text, sizeof text, "%s=%s", key, json_string_value(value));
            offer(labels, text, "");
        }
    }
    return json_pack("{so so so}", "pid", pids, "module", modules, "label", labels);
}

json_t *view_json(const struct view *view, const struct activity *activity)
{
    const struct guests *guests = &activity->guests;
    struct chosen chosen = {.first_sample = guests->sample - MIN(guests->sample, SAMPLE_COUNT),
                            .end_sample = guests->sample};
    if (!ARRAY_RESERVE(&chosen.guests, guests->sampled_count))
        return NULL;
    for (size_t i = 0; i < guests->sampled_count; i++) {
        const struct guest *guest = guests_at(guests, i);
        if (view_has(view, guest->key.pid, guest->key.module, guest->labels))
            chosen.guests.items[chosen.guests.count++] = guest;
    }
    // clang-format off
    json_t *json = json_pack("{so si so so so so so sI sI sI so so}",
                             "samples", samples_json(&chosen, activity),
                             "ranked_samples", RANKED_SAMPLES,
                             "opcodes", ranked_json(&chosen, RANKED_OPCODES),
                             "functions", ranked_json(&chosen, RANKED_FUNCTIONS),
                             "types", ranked_json(&chosen, RANKED_TYPES),
                             "memories", memories_json(&chosen, view),
                             "guests", guests_json(&chosen),
                             "guest_count", chosen.guests.count,
                             "process_count", count_processes(&chosen),
                             "filtered_count", activity->filtered_count,
                             "ends", ends_json(&activity->ends, view),
                             "choices", choices_json(guests));
    // clang-format on
    free((void *)chosen.guests.items);
    return json;
}
