/* The decoder's second pass, which turns nested components into one list of steps. */
#ifndef VM_DECODE_COMPONENT_STEP_PLANNING_H
#define VM_DECODE_COMPONENT_STEP_PLANNING_H

#include "vm/decode/component/component_decoder.h"

/* Fills in the component's instances, functions, resources, steps and exports, or its obstacle. */
void plan_steps(struct component_decoder *decoder, const struct component_body *outermost);

#endif
