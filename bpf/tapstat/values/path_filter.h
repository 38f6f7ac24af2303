/* --path, for the programs that include bpf/programs/request_scope.bpf.h. */
#ifndef BPF_TAPSTAT_VALUES_PATH_FILTER_H
#define BPF_TAPSTAT_VALUES_PATH_FILTER_H

#include "bpf/programs/captures.h"
#include "bpf/tapstat/session/session.h"

/*
 * For an object that is opened but not loaded. It leaves request__start and request__done to load
 * just if the option was given.
 */
tapvm_error *path_filter_configure(const struct settings *settings, struct bpf_object *object,
                                   struct capture_settings *tests);

/* At the last report, says so if no request has passed it. True if it did. */
bool path_filter_warn(const struct session *session, const struct window *window);

#endif
