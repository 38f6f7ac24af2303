/* Writes a histogram as one line of JSON, or hands it to the text form. */
#include "probes/report/histogram_rows.h"
#include "probes/support/json.h"

static bool set_cell(json_t *object, enum group group, struct cell cell)
{
    const char *key = group == GROUP_PROCESS ? "pid" : group_name(group);
    json_t *value = cell.text ? json_string(cell.text) : json_integer((json_int_t)cell.number);
    return json_object_set_new(object, key, value) == 0 &&
           (group != GROUP_FUNCTION ||
            json_object_set_new(object, "id", output_json_id(cell.number)) == 0);
}

static json_t *row_json(const struct histogram_row *row, const struct groups *groups)
{
    json_t *object = json_object();
    bool is_whole = true;
    for (size_t level = 0; is_whole && level <= groups->count; level++) {
        enum group group = group_at(groups, level);
        is_whole = set_cell(object, group, cell_of(row, group));
    }
    if (is_whole && json_object_set_new(object, "count", json_integer((json_int_t)row->count)) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *rows_json(struct histogram *histogram, size_t top)
{
    size_t count;
    const struct histogram_row *rows = histogram_rows(histogram, &count);
    json_t *array = json_array();
    for (size_t i = 0; i < count && (!top || i < top); i++)
        array = with_item(array, row_json(&rows[i], histogram_groups(histogram)));
    return array;
}

static json_t *histogram_json(struct histogram *histogram, const struct histogram_style *style)
{
    json_t *duration = style->duration_ns ? json_integer((json_int_t)style->duration_ns) : NULL;
    return json_pack("{sI sI so* so}", "total", (json_int_t)histogram_total(histogram), "lost",
                     (json_int_t)style->lost, "duration_ns", duration, "rows",
                     rows_json(histogram, style->top));
}

tapvm_error *histogram_write(struct histogram *histogram, const struct histogram_style *style,
                             FILE *file)
{
    if (style->format == FORMAT_JSON)
        return output_json_line(file, histogram_json(histogram, style));
    return histogram_write_text(histogram, style, file);
}
