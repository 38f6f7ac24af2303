/* Keeps a running sum over the ranked samples in each row. */
#include "bpf/tapstat/commands/serve/ranking.h"

#include "probes/base/json.h"

#include <sys/param.h>

/* A row has these for the ranked samples together, for the current one, and for each. */
enum {
    AMOUNT, /* instructions, or a type's bytes */
    COMPILED,
    CALLS,
    MEASURES,
};
enum {
    SUM = 0,
    CURRENT = MEASURES,
    PAST = 2 * MEASURES,
    RANKED_VALUE_COUNT = PAST + RANKED_SAMPLES * MEASURES,
};

/* A row's labels. The last is there only after a merge. */
enum {
    NAME,
    SOURCE_NAME,
    MODULE,
};

struct sheet ranking_empty(void)
{
    return (struct sheet){.value_count = RANKED_VALUE_COUNT};
}

bool ranking_add(struct sheet *ranking, struct row_key names, uint32_t tier,
                 const struct tally *tally, bool may_add)
{
    struct sheet_row *row = sheet_find(ranking, names, may_add);
    if (!row)
        return false;
    row->values[CURRENT + AMOUNT] += tally->amount;
    row->values[CURRENT + COMPILED] += tier ? tally->amount : 0;
    row->values[CURRENT + CALLS] += tally->count;
    return true;
}

void ranking_advance(struct sheet *ranking, uint64_t sample, size_t most_rows)
{
    size_t active = 0, oldest = PAST + sample % RANKED_SAMPLES * MEASURES;
    for (size_t i = 0; i < sheet_count(ranking); i++) {
        uint64_t *values = sheet_at(ranking, i)->values;
        for (size_t measure = 0; measure < MEASURES; measure++) {
            values[SUM + measure] += values[CURRENT + measure] - values[oldest + measure];
            values[oldest + measure] = values[CURRENT + measure];
            values[CURRENT + measure] = 0;
        }
        active += values[SUM + AMOUNT] > 0;
    }
    sheet_sort(ranking);
    if (active > 0)
        rows_truncate(&ranking->rows, MIN(active, most_rows));
    else
        rows_clear(&ranking->rows);
}

void ranking_merge(struct sheet *whole, const struct sheet *part, const char *module,
                   size_t most_rows)
{
    for (size_t i = 0; i < MIN(sheet_count(part), most_rows); i++) {
        const struct sheet_row *row = sheet_at(part, i);
        struct row_key labels = row->labels;
        labels.texts[MODULE] = module;
        struct sheet_row *sum = sheet_find(whole, labels, true);
        for (size_t value = 0; sum && value < RANKED_VALUE_COUNT; value++)
            sum->values[value] += row->values[value];
    }
}

json_t *ranking_json(struct sheet *ranking, const char *amount_key, size_t most_rows)
{
    sheet_sort(ranking);
    json_t *array = json_array();
    for (size_t i = 0; i < MIN(sheet_count(ranking), most_rows); i++) {
        const struct sheet_row *row = sheet_at(ranking, i);
        const char *const *texts = row->labels.texts;
        const uint64_t *sum = &row->values[SUM];
        if (sum[AMOUNT] > 0)
            array = with_item(array, json_pack("{ss ss* ss* sI sI sI}", "name", texts[NAME],
                                               "source_name", texts[SOURCE_NAME], "module",
                                               texts[MODULE], amount_key, sum[AMOUNT], "compiled",
                                               sum[COMPILED], "calls", sum[CALLS]));
    }
    return array;
}
