/* Named frames as text and as JSON. */
#ifndef BPF_TAPSTAT_TARGET_FRAME_OUTPUT_H
#define BPF_TAPSTAT_TARGET_FRAME_OUTPUT_H

#include "bpf/tapstat/target/frame_names.h"

#include <stdio.h>

/* Both take a stack, innermost first. NULL, and a frame without a name, are an unknown frame. */

/* A numbered line for each frame, and for each function that was inlined into one. */
void frames_print(struct frame_name *const *frames, size_t count, FILE *file);
/* NULL without memory. */
json_t *frames_json(struct frame_name *const *frames, size_t count);

/*
 * Adds those of `source_name`, `file`, `line` and `inlined` that a named frame has. Takes over the
 * object, as the steps in json.h do.
 */
json_t *with_frame_source(json_t *object, const struct frame_name *frame);

#endif
