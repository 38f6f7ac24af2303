/*
 * Keeps a report within its size. Every stack repeats its outer frames, so a report can be
 * thousands of times larger than its tree.
 */
#ifndef BPF_TAPSTAT_COMMANDS_PROFILE_BUDGET_H
#define BPF_TAPSTAT_COMMANDS_PROFILE_BUDGET_H

#include "bpf/tapstat/commands/profile/merged.h"

#define MAX_REPORT_BYTES (64 << 20)

/* At most how many bytes a format takes for one frame. */
typedef size_t location_price(const struct profile_location *location);
typedef size_t function_price(const struct profile_function *function);

/*
 * Both keep the stacks with the most samples that fit, and set *cut to the samples of the rest. The
 * first moves those to a stack of CUT_NAME alone; the second takes them out of `self`.
 */
tapvm_error *budget_fit_tree(struct tree *tree, location_price *price, uint64_t *cut);
tapvm_error *budget_fit_merged(struct merged *merged, function_price *price, uint64_t *cut);

#endif
