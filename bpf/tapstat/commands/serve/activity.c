/* Gathers the page's figures, and gives them as JSON. */
#include "bpf/tapstat/commands/serve/activity.h"

#include "probes/base/clock.h"
#include "probes/base/json.h"

#include <string.h>
#include <sys/param.h>

/* Rankings cover this many samples, which keeps their order steady enough to read. */
#define RANKED_SAMPLES 5
#define MAX_RANKED_ROWS 40000
#define SHOWN_ROWS 10
#define SHOWN_PROCESSES 1000
#define SHOWN_MODULES 3

/* A ranking's row has these for the ranked samples together, for the current one, and for each. */
enum {
    INSTRUCTIONS,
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

/* Traps are ranked by the last sample that had one. */
enum {
    TRAP_SAMPLE,
    TRAP_COUNT,
    TRAP_VALUE_COUNT,
};

void activity_init(struct activity *activity, uint64_t time_ns)
{
    *activity = (struct activity){.current_start_ns = time_ns,
                                  .opcodes.value_count = RANKED_VALUE_COUNT,
                                  .functions.value_count = RANKED_VALUE_COUNT,
                                  .traps.value_count = TRAP_VALUE_COUNT};
}

void activity_free(struct activity *activity)
{
    rows_clear(&activity->opcodes.rows);
    rows_clear(&activity->functions.rows);
    rows_clear(&activity->traps.rows);
}

static struct sheet_row *find_row(struct activity *activity, struct sheet *sheet,
                                  struct row_key labels)
{
    struct sheet_row *row = sheet_find(sheet, labels, sheet_count(sheet) < MAX_RANKED_ROWS);
    activity->unranked_count += !row;
    return row;
}

static void add_ranked(struct activity *activity, struct sheet *sheet, struct row_key labels,
                       uint32_t tier, const struct tally *tally)
{
    struct sheet_row *row = find_row(activity, sheet, labels);
    if (!row)
        return;
    row->values[CURRENT + INSTRUCTIONS] += tally->amount;
    row->values[CURRENT + COMPILED] += tier ? tally->amount : 0;
    row->values[CURRENT + CALLS] += tally->count;
}

void activity_add_opcode(struct activity *activity, const char *opcode, uint32_t tier,
                         uint64_t instructions)
{
    add_ranked(activity, &activity->opcodes, LABELS(opcode), tier,
               &(struct tally){.amount = instructions});
}

void activity_add_function(struct activity *activity, struct row_key module_and_names,
                           uint32_t tier, const struct tally *tally)
{
    add_ranked(activity, &activity->functions, module_and_names, tier, tally);
}

void activity_add_traps(struct activity *activity, struct row_key module_and_reason, uint64_t count)
{
    activity->current.figures[FIGURE_TRAPS] += count;
    struct sheet_row *row = find_row(activity, &activity->traps, module_and_reason);
    if (row) {
        row->values[TRAP_SAMPLE] = activity->ended_count;
        row->values[TRAP_COUNT] += count;
    }
}

/* Leaves half of the room free, so that a newly hot row always has a chance. */
static void rank(struct sheet *sheet, uint64_t sample_number)
{
    size_t active = 0, oldest = PAST + sample_number % RANKED_SAMPLES * MEASURES;
    for (size_t i = 0; i < sheet_count(sheet); i++) {
        uint64_t *values = sheet_at(sheet, i)->values;
        for (size_t measure = 0; measure < MEASURES; measure++) {
            values[SUM + measure] += values[CURRENT + measure] - values[oldest + measure];
            values[oldest + measure] = values[CURRENT + measure];
            values[CURRENT + measure] = 0;
        }
        active += values[SUM + INSTRUCTIONS] > 0;
    }
    sheet_sort(sheet);
    rows_truncate(&sheet->rows, MIN(active, MAX_RANKED_ROWS / 2));
}

static uint64_t sum_of_modules(const struct vm *vm, size_t value)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < sheet_count(&vm->modules); i++)
        sum += sheet_at(&vm->modules, i)->values[value];
    return sum;
}

void activity_end_sample(struct activity *activity, const struct vms *vms, uint64_t time_ns)
{
    for (size_t i = 0; i < vms->all.count; i++) {
        struct vm *vm = vms->all.items[i];
        activity->current.figures[FIGURE_MEMORY_BYTES] += sum_of_modules(vm, MODULE_MEMORY_BYTES);
        memcpy(vm->sampled, vm->instructions, sizeof vm->sampled);
        memset(vm->instructions, 0, sizeof vm->instructions);
    }
    rank(&activity->opcodes, activity->ended_count);
    rank(&activity->functions, activity->ended_count);
    sheet_sort(&activity->traps);
    rows_truncate(&activity->traps.rows, MAX_RANKED_ROWS / 2);

    activity->current.duration_ns = time_ns - activity->current_start_ns;
    activity->current.end_unix_ns = unix_ns_at(time_ns);
    activity->samples[activity->ended_count++ % SAMPLE_COUNT] = activity->current;
    activity->current = (struct sample){0};
    activity->current_start_ns = time_ns;
}

static json_t *samples_json(const struct activity *activity)
{
    json_t *array = json_array();
    uint64_t end = activity->ended_count;
    for (uint64_t i = end - MIN(end, SAMPLE_COUNT); i < end; i++) {
        const struct sample *sample = &activity->samples[i % SAMPLE_COUNT];
        const uint64_t *figures = sample->figures;
        // clang-format off
        array = with_item(array, json_pack("{sf sI sI sI sI sI sI sI sI sI}",
                                           "seconds", (double)sample->duration_ns / NS_PER_S,
                                           "interpreted", figures[FIGURE_INTERPRETED],
                                           "compiled", figures[FIGURE_COMPILED],
                                           "compilations", figures[FIGURE_COMPILATIONS],
                                           "failures", figures[FIGURE_FAILURES],
                                           "tracer_deopts", figures[FIGURE_TRACER_DEOPTS],
                                           "other_deopts", figures[FIGURE_OTHER_DEOPTS],
                                           "traps", figures[FIGURE_TRAPS],
                                           "memory_bytes", figures[FIGURE_MEMORY_BYTES],
                                           "unix_ns", sample->end_unix_ns));
        // clang-format on
    }
    return array;
}

static json_t *ranking_json(const struct sheet *sheet)
{
    json_t *array = json_array();
    for (size_t i = 0; i < MIN(sheet_count(sheet), SHOWN_ROWS); i++) {
        const struct sheet_row *row = sheet_at(sheet, i);
        const uint64_t *sum = &row->values[SUM];
        if (sum[INSTRUCTIONS] > 0)
            array =
                with_item(array, json_pack("{s[s*s*] ss* sI sI sI}", "labels", row->labels.texts[0],
                                           row->labels.texts[1], "source_name",
                                           row->labels.texts[2], "instructions", sum[INSTRUCTIONS],
                                           "compiled", sum[COMPILED], "calls", sum[CALLS]));
    }
    return array;
}

static json_t *traps_json(const struct activity *activity)
{
    json_t *array = json_array();
    for (size_t i = 0; i < MIN(sheet_count(&activity->traps), SHOWN_ROWS); i++) {
        const struct sheet_row *row = sheet_at(&activity->traps, i);
        array = with_item(array, json_pack("{ss ss sI sI}", "module", row->labels.texts[0],
                                           "reason", row->labels.texts[1], "count",
                                           row->values[TRAP_COUNT], "age_seconds",
                                           activity->ended_count - row->values[TRAP_SAMPLE]));
    }
    return array;
}

static json_t *process_json(const struct vm *vm)
{
    json_t *names = json_array();
    for (size_t i = 0; i < MIN(sheet_count(&vm->modules), SHOWN_MODULES); i++)
        names = with_item(names, json_string(sheet_at(&vm->modules, i)->labels.texts[0]));
    // clang-format off
    return json_pack("{si sb so sI sI sI sI sI sI}",
                     "pid", vm->pid,
                     "is_uncounted", vm->is_uncounted,
                     "modules", names,
                     "module_count", sheet_count(&vm->modules),
                     "interpreted", vm->sampled[FIGURE_INTERPRETED],
                     "compiled", vm->sampled[FIGURE_COMPILED],
                     "memory_bytes", sum_of_modules(vm, MODULE_MEMORY_BYTES),
                     "limit_bytes", sum_of_modules(vm, MODULE_LIMIT_BYTES),
                     "code_bytes", sum_of_modules(vm, MODULE_CODE_BYTES));
    // clang-format on
}

json_t *activity_json(const struct activity *activity, const struct vms *vms)
{
    json_t *processes = json_array();
    for (size_t i = 0; i < MIN(vms->all.count, SHOWN_PROCESSES); i++)
        processes = with_item(processes, process_json(vms->all.items[i]));
    // clang-format off
    return json_pack("{so si so so so so sI}",
                     "samples", samples_json(activity),
                     "ranked_samples", RANKED_SAMPLES,
                     "opcodes", ranking_json(&activity->opcodes),
                     "functions", ranking_json(&activity->functions),
                     "traps", traps_json(activity),
                     "processes", processes,
                     "process_count", vms->all.count);
    // clang-format on
}
