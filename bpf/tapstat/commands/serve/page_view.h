/* A view of the page: the guests that a request's `pid`, `module` and `label` choose. */
#ifndef BPF_TAPSTAT_COMMANDS_SERVE_PAGE_VIEW_H
#define BPF_TAPSTAT_COMMANDS_SERVE_PAGE_VIEW_H

#include "bpf/tapstat/commands/serve/activity.h"
#include "bpf/tapstat/commands/serve/http.h"
#include "probes/base/label.h"

/* 0, NULL or empty where any will do. The texts last as long as the request. */
struct view {
    uint32_t pid;
    const char *module;
    char label_key[MAX_LABEL_KEY_BYTES + 1];
    const char *label_value;
};

/* A usage error for a query that is malformed. */
tapvm_error *view_read(const struct http_request *request, struct view *view);

/* As of the last whole sample. page/shapes.js declares its shape. NULL without memory. */
json_t *view_json(const struct view *view, const struct activity *activity);

#endif
