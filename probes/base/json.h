/*
 * Steps in building JSON. Each takes over both arguments, and gives NULL if either is NULL or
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

#endif
