/* Interns the names in each key, so that keys compare as bytes. */
#include "bpf/tapstat/session/rows.h"

#include "probes/base/intern.h"
#include "probes/base/json.h"

#include <stdlib.h>
#include <string.h>

static int compare_texts(const char *left, const char *right)
{
    return strcmp(left ? left : "", right ? right : "");
}

static int compare_keys(const void *left_row, const void *right_row)
{
    const struct row_key *left = left_row, *right = right_row;
    int order = compare_texts(left->name, right->name);
    if (order == 0)
        order = compare_texts(left->module, right->module);
    if (order == 0)
        order = compare_texts(left->caller, right->caller);
    if (order == 0)
        order = compare_texts(left->group, right->group);
    if (order == 0)
        order = larger_first(right->pid, left->pid);
    if (order == 0)
        order = larger_first(right->thread, left->thread);
    return order ? order : larger_first(right->id, left->id);
}

static void release_names(struct rows *rows, const struct row_key *key)
{
    for (size_t i = 0; i < COUNT_OF(key->texts); i++)
        set_release(&rows->names, key->texts[i]);
}

void *rows_find(const struct rows *rows, const struct row_key *key)
{
    struct row_key kept = *key;
    for (size_t i = 0; i < COUNT_OF(key->texts); i++) {
        const char *text = key->texts[i];
        if (text && !(kept.texts[i] = set_find(&rows->names, text, strlen(text))))
            return NULL;
    }
    return set_find(&rows->all, &kept, sizeof kept);
}

bool rows_are_full_for(const struct rows *rows, const struct row_key *key, size_t max_rows)
{
    return rows->all.count >= max_rows && !rows_find(rows, key);
}

void *rows_find_or_add(struct rows *rows, const struct row_key *key, size_t row_size)
{
    void *row = rows_find(rows, key);
    if (row)
        return row;
    struct row_key kept = *key;
    bool has_memory = true;
    for (size_t i = 0; i < COUNT_OF(key->texts); i++)
        if (key->texts[i] && !(kept.texts[i] = intern(&rows->names, key->texts[i])))
            has_memory = false;
    row = has_memory ? set_add(&rows->all, &kept, sizeof kept, row_size) : NULL;
    if (!row)
        release_names(rows, &kept);
    return row;
}

static int compare_items(const void *left_item, const void *right_item, void *context)
{
    int (*const *compare)(const void *, const void *) = context;
    const void *left = *(void *const *)left_item, *right = *(void *const *)right_item;
    int order = (*compare)(left, right);
    return order ? order : compare_keys(left, right);
}

void rows_sort(struct rows *rows, int (*compare)(const void *left, const void *right))
{
    if (rows->all.count > 1)
        qsort_r(rows->all.items, rows->all.count, sizeof(void *), compare_items, &compare);
}

size_t rows_shown(const struct rows *rows, uint64_t limit)
{
    return limit && limit < rows->all.count ? limit : rows->all.count;
}

json_t *rows_json(const struct rows *rows, row_to_json *row_json, const void *context)
{
    json_t *array = json_array();
    for (size_t i = 0; i < rows->all.count; i++)
        array = with_item(array, row_json(context, rows->all.items[i]));
    return array;
}

struct conversion {
    const struct rows *rows;
    row_to_json *row_json;
    const void *context;
};

static json_t *convert_row(const void *context, size_t index)
{
    const struct conversion *conversion = context;
    return conversion->row_json(conversion->context, conversion->rows->all.items[index]);
}

tapvm_error *rows_write_json(const struct rows *rows, uint64_t limit, json_t *head,
                             row_to_json *row_json, const void *context, FILE *file)
{
    return output_json_report(file, head, rows_shown(rows, limit), convert_row,
                              &(struct conversion){rows, row_json, context});
}

void rows_remove(struct rows *rows, const void *row)
{
    release_names(rows, row);
    set_remove(&rows->all, row);
}

void rows_truncate(struct rows *rows, size_t count)
{
    while (rows->all.count > count)
        rows_remove(rows, rows->all.items[rows->all.count - 1]);
}

void rows_clear(struct rows *rows)
{
    set_clear(&rows->all);
    set_clear(&rows->names);
}
