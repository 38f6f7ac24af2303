/* The stacks of `tapstat memory`. A `level` counts the inlined calls of a frame to pass over. */
#ifndef BPF_TAPSTAT_COMMANDS_MEMORY_STACK_OUTPUT_H
#define BPF_TAPSTAT_COMMANDS_MEMORY_STACK_OUTPUT_H

#include "bpf/tapstat/target/frame_names.h"

#include <stdio.h>

/* Ends the line with the first frame. Its callers follow, indented past `columns`. */
void stack_write(const struct frame_name *frames, size_t count, size_t level, size_t most_callers,
                 int columns, FILE *file);

/* Both are NULL without memory. The second is {"stack": [...]}. */
json_t *stack_frame_json(const struct frame_name *frame, size_t level);
json_t *stack_member(const struct frame_name *frames, size_t count);

#endif
