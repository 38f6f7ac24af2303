/* The page's flame graph and hot lines, from the samples that --profile keeps. */
#ifndef BPF_TAPSTAT_COMMANDS_SERVE_PAGE_PROFILE_H
#define BPF_TAPSTAT_COMMANDS_SERVE_PAGE_PROFILE_H

#include "bpf/tapstat/commands/serve/history.h"
#include "bpf/tapstat/commands/serve/page_view.h"

/* As JSON, whose shape page/shapes.js declares. A usage error if the history is off. */
tapvm_error *page_profile_write(const struct history *history, const struct view *view, FILE *file);

#endif
