/* The text and JSON forms of HTTP requests, summed or one by one. */
#ifndef BPF_TAPSTAT_COMMANDS_CALLS_REQUESTS_REPORT_H
#define BPF_TAPSTAT_COMMANDS_CALLS_REQUESTS_REPORT_H

#include "bpf/programs/calls.h"
#include "bpf/tapstat/kernel/event_clock.h"
#include "bpf/tapstat/session/command.h"
#include "bpf/tapstat/session/rows.h"

/* A row's texts. */
enum {
    ROUTE_PATH,
    ROUTE_MODULE,
    ROUTE_METHOD, /* NULL in the row (other) */
};

struct route_row {
    struct row_key key;
    struct request_sums sums;
};

/* A detail's member, which may lack its NUL, made printable. From malloc; NULL without memory. */
char *request_text(const char *member, size_t size, bool is_cut);

void request_sums_merge(struct request_sums *into, const struct request_sums *from);

/* NULL without memory. */
json_t *request_json(const struct tapvm_usdt_request *detail);

tapvm_error *requests_write_rows(const struct settings *settings, uint64_t top, struct rows *rows,
                                 const struct window *window, FILE *file);

tapvm_error *requests_write_one(const struct settings *settings, const struct slow_request *request,
                                const char *module, struct event_time end, FILE *file);

#endif
