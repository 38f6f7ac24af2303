/*
 * Compilers give line 0 to what they make up, such as a loop's head, where frames often stand. The
 * next real line takes its place, if it is one of the same function.
 */
#ifndef PROBES_BASE_NEAR_LINE_H
#define PROBES_BASE_NEAR_LINE_H

#include <tapvm/base.h>

/* As tapvm_function_frames. */
typedef size_t frames_reader(void *function, uint32_t offset,
                             tapvm_source_frame frames[static TAPVM_MAX_SOURCE_FRAMES]);

/* `frames` are those at `offset`. */
tapvm_source source_near(frames_reader *read, void *function, uint32_t offset,
                         const tapvm_source_frame *frames, size_t count);

#endif
