/* Captured values as text and as JSON. The VM may lie, so a capture is checked before its use. */
#ifndef BPF_TAPSTAT_VALUES_VALUE_OUTPUT_H
#define BPF_TAPSTAT_VALUES_VALUE_OUTPUT_H

#include "bpf/tapstat/values/value_plan.h"

#include <stdio.h>

/* The capture in `size` bytes of a record, or NULL if any part of it lies outside them. */
const struct tapvm_usdt_capture *capture_check(const void *bytes, size_t size);

static inline const struct tapvm_usdt_captured *
captured_values(const struct tapvm_usdt_capture *capture)
{
    return (const void *)((const char *)capture + capture->values_offset);
}

static inline const struct tapvm_usdt_place *
captured_places(const struct tapvm_usdt_capture *capture)
{
    return (const void *)((const char *)capture + capture->places_offset);
}

/* A number, a printable string or null, with no decoder applied. NULL without memory. */
json_t *captured_json(const struct tapvm_usdt_capture *capture,
                      const struct tapvm_usdt_captured *value);

/* Adds those of `key`, `values` and `cut` that there are. Takes over the object, as in json.h. */
json_t *with_values(json_t *object, const struct value_plan *plan,
                    const struct tapvm_usdt_capture *capture);

/* Writes `  NAME=VALUE` for the key and for each value, with text in quotes. */
void values_print(const struct value_plan *plan, const struct tapvm_usdt_capture *capture,
                  FILE *file);

#endif
