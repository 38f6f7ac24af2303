/* The limits that hold at both levels. */
#include "vm/code/recipe.h"

/* See docs/limits.md. */
#define MOST_BODY_BYTES (1 << 20)
#define MOST_FRAME_SLOTS 8192

const struct compile_failure failure_function_too_large = {"function too large", false};
const struct compile_failure failure_too_many_probes = {"too many probes", true};
const struct compile_failure failure_out_of_memory = {"out of memory", true};
static const struct compile_failure failure_frame_too_large = {"frame too large", false};

const struct compile_failure *recipe_check_limits(const struct recipe *recipe)
{
    if (function_body_bytes(recipe->function) > MOST_BODY_BYTES)
        return &failure_function_too_large;
    if (recipe->function->frame_bytes > frame_bytes_for(MOST_FRAME_SLOTS))
        return &failure_frame_too_large;
    return NULL;
}
