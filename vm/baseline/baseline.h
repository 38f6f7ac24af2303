/*
 * The baseline compiler, which makes level 1 in one pass over a function's steps. Its code keeps
 * the contract of vm/native/native_abi.h, so it is called, walked and sampled like optimised code.
 */
#ifndef VM_BASELINE_BASELINE_H
#define VM_BASELINE_BASELINE_H

#include "vm/code/recipe.h"

/*
 * From any thread, with no lock, for a recipe within recipe_check_limits. Fills in the times and
 * sizes of `report`. Returns NULL, or why it failed. The image is the caller's either way.
 */
const struct compile_failure *baseline_compile(const struct recipe *recipe, struct image *image,
                                               tapvm_compilation *report);

#endif
