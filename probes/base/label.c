/* Checks labels' keys, and bounds their values. */
#include "probes/base/label.h"

#include "probes/base/array.h"
#include "probes/base/error.h"
#include "probes/base/hash.h"
#include "probes/base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define CUT_MARK_BYTES (sizeof "...01234567" - 1)

static const char *const found_keys[] = {LABEL_BUILD_ID, LABEL_CONTAINER, LABEL_POD_UID,
                                         LABEL_UNIT};

/* The labels of the exporter's series and profiles, and the other groups of a report. */
static const char *const taken_keys[] = {
    "module",   "opcode",  "tier",  "function",  "outcome",  "reason", "cause",
    "import",   "code",    "error", "state",     "le",       "thread", "source",
    "language", "process", "line",  "goroutine", "activity", "type",   "method",
};

static bool is_among(const char *key, const char *const *keys, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(key, keys[i]) == 0)
            return true;
    return false;
}

bool label_is_found(const char *key)
{
    return is_among(key, found_keys, COUNT_OF(found_keys));
}

/* https://prometheus.io/docs/concepts/data_model/#metric-names-and-labels */
tapvm_error *label_check_key(const char *key)
{
    if (strlen(key) > MAX_LABEL_KEY_BYTES)
        return usage_error("a label's key may have at most %d bytes", MAX_LABEL_KEY_BYTES);
    if (strspn(key, LETTERS) == 0 || key[strspn(key, LETTERS "0123456789")])
        return usage_error("'%s' is not a valid key of a label: use letters, digits and "
                           "underscores, and no digit first",
                           key);
    if (strncmp(key, "__", 2) == 0 || strcmp(key, "quantile") == 0)
        return usage_error("Prometheus reserves the label '%s'; choose another key", key);
    if (label_is_found(key) || is_among(key, taken_keys, COUNT_OF(taken_keys)))
        return usage_error("the label '%s' is built in; choose another key", key);
    return NULL;
}

tapvm_error *label_check_all(const tapvm_label *labels, size_t count)
{
    if (count > MAX_GIVEN_LABELS)
        return usage_error("a module may have at most %d labels", MAX_GIVEN_LABELS);
    for (size_t i = 0; i < count; i++) {
        if (!labels || !labels[i].key || !labels[i].value)
            return usage_error("label %zu has no key or no value", i);
        tapvm_error *error = label_check_key(labels[i].key);
        if (error)
            return error;
        for (size_t j = 0; j < i; j++)
            if (strcmp(labels[i].key, labels[j].key) == 0)
                return usage_error("the label '%s' is given twice", labels[i].key);
    }
    return NULL;
}

const char *label_shorten(const char *text, char room[static MAX_LABEL_BYTES + 1],
                          uint32_t (*checksum)(const void *bytes, size_t size))
{
    size_t size = strlen(text);
    if (size <= MAX_LABEL_BYTES)
        return text;
    snprintf(room, MAX_LABEL_BYTES + 1, "%.*s...%08x",
             (int)text_fitting_size(text, MAX_LABEL_BYTES - CUT_MARK_BYTES), text,
             checksum(text, size));
    return room;
}

char *label_value(const char *text)
{
    char room[MAX_LABEL_BYTES + 1];
    char *whole = text_printable(text, strlen(text));
    char *value = whole ? strdup(label_shorten(whole, room, checksum_bytes)) : NULL;
    free(whole);
    return value;
}
