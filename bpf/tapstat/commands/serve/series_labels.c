/* Works out each module's labels once in a collection, and keeps count of their combinations. */
#include "bpf/tapstat/commands/serve/series_labels.h"

#include "probes/base/error.h"
#include "probes/base/text.h"

#include <stdlib.h>
#include <string.h>

static tapvm_error *add_key(struct label_keys *keys, const char *word, size_t size)
{
    char key[MAX_LABEL_KEY_BYTES + 2];
    snprintf(key, sizeof key, "%.*s", (int)size, word);
    tapvm_error *error = label_is_found(key) ? NULL : label_check_key(key);
    if (error)
        return error_suffix(error, "the choices are container, pod_uid, unit, build_id, and the "
                                   "keys of `tapvm run --label`");
    for (size_t i = 0; i < keys->count; i++)
        if (strcmp(keys->items[i], key) == 0)
            return NULL;
    if (keys->count == MAX_SERIES_LABELS)
        return usage_error("series may have at most %d more labels", MAX_SERIES_LABELS);
    memcpy(keys->items[keys->count++], key, size + 1);
    return NULL;
}

tapvm_error *label_keys_add(struct label_keys *keys, const char *list)
{
    while (*list) {
        const char *word = list, *end = strchrnul(list, ',');
        size_t size = text_trim(&word, (size_t)(end - list));
        tapvm_error *error = size ? add_key(keys, word, size) : NULL;
        if (error)
            return error;
        list = end + (*end == ',');
    }
    return keys->count ? NULL : usage_error("the list is empty; name labels, as in unit,tenant");
}

void series_labels_init(struct series_labels *labels, const struct label_keys *keys,
                        size_t max_combinations, struct metrics *metrics)
{
    *labels = (struct series_labels){
        .keys = *keys, .metrics = metrics, .max_combinations = max_combinations};
    char *end = labels->other_series;
    for (size_t i = 0; i < keys->count; i++)
        end = stpcpy(stpcpy(stpcpy(end, ","), keys->items[i]), "=\"" OTHER_NAME "\"");
    metrics->other_series = labels->other.series = keys->count ? labels->other_series : NULL;
}

/* An item of `combinations` is its text, and then this. */
static uint64_t *used_ns_of(char *series)
{
    return (uint64_t *)(void *)(series + (strlen(series) + sizeof(uint64_t)) / 8 * 8);
}

/* NULL without room or memory. */
static const char *keep_combination(struct series_labels *labels, const json_t *all)
{
    char *text = NULL;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    if (!file)
        return NULL;
    for (size_t i = 0; i < labels->keys.count; i++)
        metrics_write_label(',', labels->keys.items[i], label_in(all, labels->keys.items[i]), file);
    char *series = fclose(file) == 0 && text
                       ? set_add_within(&labels->combinations, labels->max_combinations, text, size,
                                        size + 2 * sizeof(uint64_t))
                       : NULL;
    free(text);
    if (series)
        *used_ns_of(series) = labels->metrics->time_ns;
    return series;
}

struct known_labels {
    struct labels_key {
        struct process_key process;
        struct label_ids ids;
    } key;
    struct module_labels labels;
};

const struct module_labels *series_labels_find(struct series_labels *labels,
                                               struct sent_names *names,
                                               const struct process_key *process,
                                               struct label_ids ids)
{
    struct labels_key key = {*process, ids};
    struct known_labels *known = set_add(&labels->known, &key, sizeof key, sizeof *known);
    struct module_labels *found = known ? &known->labels : NULL;
    if (found && !found->all && (found->all = target_labels_sent(names, process, ids))) {
        found->all_text = json_dumps(found->all, JSON_COMPACT | JSON_SORT_KEYS);
        if (labels->keys.count > 0)
            found->series = keep_combination(labels, found->all) ?: labels->other.series;
    }
    found = found && found->all ? found : &labels->other;
    labels->refused += found->series && found->series == labels->other.series;
    return found;
}

static void forget_known(struct series_labels *labels)
{
    for (size_t i = 0; i < labels->known.count; i++) {
        struct known_labels *known = labels->known.items[i];
        json_decref(known->labels.all);
        free(known->labels.all_text);
    }
    set_clear(&labels->known);
}

static bool is_current(const void *context, const struct sheet_row *row)
{
    const struct series_labels *labels = context;
    const char *series = row->labels.texts[SERIES_LABELS];
    return !series || strcmp(series, labels->other_series) == 0 ||
           set_find(&labels->combinations, series, strlen(series));
}

void series_labels_end_collection(struct series_labels *labels)
{
    forget_known(labels);
    struct set *combinations = &labels->combinations;
    if (combinations->count < labels->max_combinations)
        return;
    for (size_t i = combinations->count; i-- > 0;)
        if (labels->metrics->time_ns - *used_ns_of(combinations->items[i]) >= SERIES_KEEP_NS)
            set_remove(combinations, combinations->items[i]);
    if (combinations->count < labels->max_combinations)
        metrics_keep_only(labels->metrics, is_current, labels);
}

void series_labels_free(struct series_labels *labels)
{
    forget_known(labels);
    set_clear(&labels->combinations);
}
