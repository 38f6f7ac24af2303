/*
 * Steps in building JSON. Each takes over its arguments, and gives NULL if one is NULL or
 * memory runs out, so a whole series needs one check at its end.
 */
#ifndef PROBES_BASE_JSON_H
#define PROBES_BASE_JSON_H

#include <jansson.h>

static inline json_t *with_item(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static inline json_t *with_members(json_t *object, json_t *more)
{
    if (json_object_update_new(object, more) == 0)
        return object;
    json_decref(object);
    return NULL;
}

/* From malloc. */
static inline char *text_of_json(json_t *json)
{
    char *text = json ? json_dumps(json, JSON_COMPACT) : NULL;
    json_decref(json);
    return text;
}

#endif
