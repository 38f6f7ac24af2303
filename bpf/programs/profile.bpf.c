/* The sampler, for profile and for annotate, which counts while it samples. */
#include "bpf/programs/request_scope.bpf.h"

#define IS_SAMPLED(process) is_in_scope(process)
#include "bpf/programs/sampling.bpf.h"

#include "bpf/programs/counts.bpf.h"
