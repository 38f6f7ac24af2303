/* What a profile's functions are called in text, pictures and pprof. */
#ifndef BPF_TAPSTAT_COMMANDS_PROFILE_TITLES_H
#define BPF_TAPSTAT_COMMANDS_PROFILE_TITLES_H

#include "bpf/tapstat/commands/profile/tree.h"

/* Sets each function's title. Equal titles are equal pointers. False without memory. */
bool titles_set(struct tree *tree);

#endif
