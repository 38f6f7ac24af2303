/* One allocation holds the struct, the name and the labels, in that order. */
#include "probes/core/unit_identity.h"

#include "probes/base/hash.h"
#include "probes/base/json.h"
#include "probes/base/label.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Keeps the struct in the page where the name starts, so that it is resident when that is. */
#define ALIGNMENT 64
_Static_assert(sizeof(struct tapvm_usdt_module) < ALIGNMENT, "the name starts in the same block");

/* As in Prometheus, an empty value is the same as no label. */
static json_t *with_label(json_t *labels, const char *key, const char *text)
{
    if (!text || !*text)
        return labels;
    char *value = label_value(text);
    labels = with_members(labels, json_pack("{ss}", key, value));
    free(value);
    return labels;
}

static char *labels_text(const tapvm_unit_options *options)
{
    json_t *labels = with_label(json_object(), LABEL_BUILD_ID, options->build_id);
    for (size_t i = 0; i < options->label_count; i++)
        labels = with_label(labels, options->labels[i].key, options->labels[i].value);
    char *text = json_dumps(labels, JSON_COMPACT | JSON_SORT_KEYS);
    json_decref(labels);
    return text;
}

char *unit_identity_new(const tapvm_unit_options *options)
{
    const char *given = options->name ? options->name : "";
    char *labels = labels_text(options);
    if (!labels)
        return NULL;
    size_t name_size = strlen(given) + 1, labels_size = strlen(labels) + 1;
    struct tapvm_usdt_module *module =
        aligned_alloc(ALIGNMENT, roundup(sizeof *module + name_size + labels_size, ALIGNMENT));
    char *name = module ? memcpy(module + 1, given, name_size) : NULL;
    if (module)
        *module = (struct tapvm_usdt_module){
            .labels_id = strcmp(labels, "{}") ? hash_bytes_wide(labels, labels_size) | 1 : 0,
            .labels = memcpy(name + name_size, labels, labels_size),
            .name = name};
    free(labels);
    return name;
}

void unit_identity_free(char *name)
{
    if (name)
        free((void *)unit_identity(name));
}
