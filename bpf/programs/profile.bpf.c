/* The sampler, for profile and for annotate, which counts while it samples. */
#include "bpf/programs/sampling.bpf.h"

#include "bpf/programs/counts.bpf.h"
