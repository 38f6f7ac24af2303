/* /debug/pprof/profile, which behaves as Go's does: it answers after the seconds that it covers. */
#ifndef BPF_TAPSTAT_COMMANDS_SERVE_PPROF_ROUTE_H
#define BPF_TAPSTAT_COMMANDS_SERVE_PPROF_ROUTE_H

#include "bpf/tapstat/commands/serve/history.h"
#include "bpf/tapstat/commands/serve/http.h"
#include "bpf/tapstat/commands/serve/series_labels.h"

tapvm_error *pprof_route_duration(const struct history *history, const struct http_request *request,
                                  uint64_t *duration_ns);

/* Each sample has the labels `module` and `activity`, and those of `keys`. */
tapvm_error *pprof_route_write(const struct history *history, const struct label_keys *keys,
                               const struct http_request *request, FILE *body);

#endif
