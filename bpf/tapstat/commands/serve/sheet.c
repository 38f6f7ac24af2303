/* Bounds the size of labels on their way into a set of rows. */
#include "bpf/tapstat/commands/serve/sheet.h"

#include <zlib.h>

/* It is part of a series' identity, so it cannot change. */
static uint32_t crc_of(const void *bytes, size_t size)
{
    return (uint32_t)crc32_z(0, bytes, size);
}

const char *sheet_shorten(const char *text, char room[static MAX_LABEL_BYTES + 1])
{
    return label_shorten(text, room, crc_of);
}

struct sheet_row *sheet_find(struct sheet *sheet, struct row_key labels, bool may_add)
{
    char room[MAX_LABELS][MAX_LABEL_BYTES + 1];
    for (size_t i = 0; i < MAX_LABELS && labels.texts[i]; i++)
        labels.texts[i] = sheet_shorten(labels.texts[i], room[i]);
    size_t row_size = sizeof(struct sheet_row) + sheet->value_count * sizeof(uint64_t);
    return may_add ? rows_find_or_add(&sheet->rows, &labels, row_size)
                   : rows_find(&sheet->rows, &labels);
}

static int compare_first_values(const void *left_row, const void *right_row)
{
    const struct sheet_row *left = left_row, *right = right_row;
    return larger_first(left->values[0], right->values[0]);
}

void sheet_sort(struct sheet *sheet)
{
    rows_sort(&sheet->rows, compare_first_values);
}
