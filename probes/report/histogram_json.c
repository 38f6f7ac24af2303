/* Writes a histogram as one line of JSON, or hands it to the text form. */
#include "probes/report/histogram_rows.h"

static bool set_cell(json_t *object, const struct groups *groups, enum group group,
                     struct cell cell)
{
    if (group == GROUP_LINE)
        return json_object_set_new(object, "file", json_string(cell.text)) == 0 &&
               json_object_set_new(object, "line", json_integer((json_int_t)cell.number)) == 0;
    const char *key = group == GROUP_PROCESS ? "pid" : groups_name(groups, group);
    json_t *value = cell.text ? json_string(cell.text) : json_integer((json_int_t)cell.number);
    return json_object_set_new(object, key, value) == 0;
}

static bool set_function(json_t *object, const struct histogram_key *key)
{
    return json_object_update_new(object, json_pack("{ss ss* so}", "function", key->function,
                                                    "source_name", key->source_name, "id",
                                                    output_json_id(key->function_id))) == 0;
}

struct sorted {
    const struct histogram_row *rows;
    const struct groups *groups;
};

static json_t *row_json(const void *context, size_t index)
{
    const struct sorted *sorted = context;
    const struct histogram_row *row = &sorted->rows[index];
    const struct groups *groups = sorted->groups;
    json_t *object = json_object();
    bool is_whole = true;
    for (size_t level = 0; is_whole && level < level_count(groups); level++) {
        enum group group = group_at(groups, level);
        is_whole = group == GROUP_FUNCTION ? set_function(object, &row->key)
                                           : set_cell(object, groups, group, cell_of(row, group));
    }
    if (is_whole && json_object_set_new(object, "count", json_integer((json_int_t)row->count)) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static tapvm_error *write_json(struct histogram *histogram, const struct histogram_style *style,
                               FILE *file)
{
    size_t count;
    struct sorted sorted = {histogram_rows(histogram, &count), histogram_groups(histogram)};
    json_t *duration = style->duration_ns ? json_integer((json_int_t)style->duration_ns) : NULL;
    json_t *end = style->unix_ns ? json_integer((json_int_t)style->unix_ns) : NULL;
    json_t *head =
        json_pack("{sI sI so* so*}", "total", (json_int_t)histogram_total(histogram), "lost",
                  (json_int_t)style->lost, "duration_ns", duration, "unix_ns", end);
    size_t shown = style->top && style->top < count ? style->top : count;
    return output_json_report(file, head, shown, row_json, &sorted);
}

tapvm_error *histogram_write(struct histogram *histogram, const struct histogram_style *style,
                             FILE *file)
{
    if (style->format == FORMAT_JSON)
        return write_json(histogram, style, file);
    return histogram_write_text(histogram, style, file);
}
