/* The rows of a report, found by key. They keep their own names, and so outlast their process. */
#ifndef BPF_TAPSTAT_SESSION_ROWS_H
#define BPF_TAPSTAT_SESSION_ROWS_H

#include "probes/base/set.h"
#include "probes/report/output.h"

#include <jansson.h>
#include <stdint.h>

/* A report leaves 0 or NULL in what it does not tell rows apart by. */
struct row_key {
    uint32_t pid, thread;
    uint64_t id;
    union {
        struct {
            const char *name, *module, *caller;
            const char
                *source_name;  /* of the guest's function, which is the caller if there is one */
            const char *group; /* what --key and --stack tell rows apart by */
        };
        const char *texts[5]; /* for a table whose names mean something else */
    };
};

/* A zeroed one is empty. A row is any struct that starts with its key. */
struct rows {
    struct set all;   /* in any order that the owner likes */
    struct set names; /* thousands of functions may have a module with a long name */
};

/* NULL if there is none. */
void *rows_find(const struct rows *rows, const struct row_key *key);

/* A new row has `row_size` bytes, zeroed but for a copy of the key. NULL without memory. */
void *rows_find_or_add(struct rows *rows, const struct row_key *key, size_t row_size);

/* Whether the key would add a row to `max_rows` or more. */
bool rows_are_full_for(const struct rows *rows, const struct row_key *key, size_t max_rows);

/* `compare` gets two rows. Rows that it finds equal go in the order of their keys. */
void rows_sort(struct rows *rows, int (*compare)(const void *left, const void *right));

/* How many rows a limit such as --top leaves. 0 is no limit. */
size_t rows_shown(const struct rows *rows, uint64_t limit);

/* NULL without memory. */
typedef json_t *row_to_json(const void *context, const void *row);
/* An array of all rows. NULL without memory. */
json_t *rows_json(const struct rows *rows, row_to_json *row_json, const void *context);
/* output_json_report, with the rows that `limit` leaves. */
tapvm_error *rows_write_json(const struct rows *rows, uint64_t limit, json_t *head,
                             row_to_json *row_json, const void *context, FILE *file);
/* Frees it. The last of `all` takes its place. */
void rows_remove(struct rows *rows, const void *row);
/* Frees all but the first `count` of `all`. */
void rows_truncate(struct rows *rows, size_t count);

void rows_clear(struct rows *rows);

/* For `compare`: puts the larger number first. */
static inline int larger_first(uint64_t left, uint64_t right)
{
    return ASCENDING(right, left);
}

#endif
