/* The histogram tracer: sums the block counters into a table, and hands out snapshots of it. */
#include "probes/tools/tool.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/fork_guard.h"
#include "probes/base/sized_struct.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/core/listing.h"
#include "probes/report/histogram.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

struct tapvm_histogram {
    struct tool tool;
    tapvm_instrumenter *instrumenter;
    struct groups groups;
    pthread_mutex_t lock;    /* guards the rest; on_counts takes it, so never collect under it */
    struct histogram *table; /* holds copies of names, so units may be unloaded */
    uint64_t start_ns;
    struct fork_guard fork_guard;
};

struct tapvm_snapshot {
    struct histogram *table; /* sorted already, so readers change nothing */
    uint64_t duration_ns, unix_ns;
    size_t row_count;
    tapvm_snapshot_row rows[];
};

/* Asks only for what is grouped by: a name may need demangling, and a source DWARF. */
static struct histogram_key key_of(const tapvm_counts *counts, const struct groups *groups)
{
    tapvm_function *function = counts->function;
    struct histogram_key key = {
        .function_id = tapvm_function_id(function),
        .tier = counts->tier,
        .thread = counts->thread,
        .module = tapvm_unit_name(tapvm_function_unit(function)),
    };
    if (groups_have(groups, GROUP_FUNCTION)) {
        key.function = tapvm_function_name(function);
        key.source_name = function_source_name(function);
    }
    if (groups_have(groups, GROUP_SOURCE))
        key.source = tapvm_function_source(function, TAPVM_WHOLE_FUNCTION).file;
    if (groups_have(groups, GROUP_LANGUAGE))
        key.language = tapvm_function_language(function);
    if (groups_have(groups, GROUP_PROCESS))
        key.pid = (uint32_t)getpid();
    return key;
}

static void add_by_opcode(struct histogram *table, struct histogram_key key,
                          const tapvm_counts *counts)
{
    for (size_t i = 0; i < counts->opcode_count; i++) {
        key.opcode = counts->opcodes[i].opcode->name;
        histogram_add(table, &key, counts->opcodes[i].count);
    }
}

static void add_by_line(tapvm_histogram *histogram, struct histogram_key key,
                        const tapvm_counts *counts)
{
    const tapvm_opcode *opcodes = instrumenter_language(histogram->instrumenter)->opcodes;
    const struct listing *listing; /* made already, since the counts come from it */
    tapvm_error_free(listing_of(counts->function, &listing));
    size_t length;
    const struct block_count *blocks = counts_by_block(counts, &length);
    for (size_t i = 0; i < length; i++) {
        const struct block_count *block = &blocks[i];
        uint32_t first;
        listing_find(listing, block->offset, &first);
        for (uint32_t at = first; at < first + block->instructions; at++) {
            tapvm_source source = tapvm_function_source(counts->function, listing->offsets[at]);
            key.file = source.file;
            key.line = source.line;
            key.opcode = opcodes[listing->opcodes[at]].name;
            pthread_mutex_lock(&histogram->lock);
            histogram_add(histogram->table, &key, block->count);
            pthread_mutex_unlock(&histogram->lock);
        }
    }
}

static void add_counts(void *data, const tapvm_counts *counts)
{
    tapvm_histogram *histogram = data;
    struct histogram_key key = key_of(counts, &histogram->groups);
    if (groups_have(&histogram->groups, GROUP_LINE)) {
        add_by_line(histogram, key, counts);
        return;
    }
    pthread_mutex_lock(&histogram->lock);
    add_by_opcode(histogram->table, key, counts);
    pthread_mutex_unlock(&histogram->lock);
}

static tapvm_error *start_counting(tapvm_histogram *histogram, const tapvm_histogram_options *given)
{
    tapvm_histogram_options options;
    tapvm_error *error = options_copy(&options, sizeof options, given);
    if (!error)
        error = groups_parse(options.groups, &histogram->groups);
    if (!error && options.flat)
        error = groups_flatten(&histogram->groups);
    if (error)
        return error;
    histogram->table = histogram_new(&histogram->groups);
    if (!histogram->table)
        return error_out_of_memory();
    tapvm_tracer_options tracer = {
        .name = "histogram",
        .function = options.function,
        .unit = options.unit,
        .on_counts = add_counts,
    };
    return tool_attach(&histogram->tool, histogram->instrumenter, &tracer, options.filter,
                       options.module_filter);
}

tapvm_error *tapvm_histogram_attach(tapvm_instrumenter *instrumenter,
                                    const tapvm_histogram_options *options,
                                    tapvm_histogram **histogram)
{
    tapvm_histogram *made = malloc(sizeof *made);
    if (!made)
        return error_out_of_memory();
    *made = (tapvm_histogram){
        .instrumenter = instrumenter,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .start_ns = now_ns(),
        .fork_guard.mutex = &made->lock,
    };
    fork_guard_add(&made->fork_guard);
    tapvm_error *error = start_counting(made, options);
    if (error)
        tapvm_histogram_detach(made);
    else
        *histogram = made;
    return error;
}

void tapvm_histogram_detach(tapvm_histogram *histogram)
{
    if (!histogram)
        return;
    tool_detach(&histogram->tool);
    histogram_free(histogram->table);
    fork_guard_remove(&histogram->fork_guard);
    pthread_mutex_destroy(&histogram->lock);
    free(histogram);
}

/* Takes the table over, unless it returns NULL for want of memory. */
static tapvm_snapshot *snapshot_of(struct histogram *table, uint64_t start_ns, uint64_t end_ns)
{
    size_t count;
    const struct histogram_row *rows = histogram_rows(table, &count);
    tapvm_snapshot *snapshot = malloc(sizeof *snapshot + count * sizeof snapshot->rows[0]);
    if (!snapshot)
        return NULL;
    *snapshot = (tapvm_snapshot){.table = table,
                                 .duration_ns = end_ns - start_ns,
                                 .unix_ns = unix_ns_at(end_ns),
                                 .row_count = count};
    for (size_t i = 0; i < count; i++) {
        const struct histogram_key *key = &rows[i].key;
        snapshot->rows[i] = (tapvm_snapshot_row){
            .opcode = key->opcode,
            .count = rows[i].count,
            .function = key->function,
            .function_id = key->function_id,
            .module = key->module,
            .source = key->source,
            .language = key->language,
            .tier = key->tier,
            .thread = key->thread,
        };
    }
    return snapshot;
}

/* The snapshot gets the table, and counting goes on in an empty one or in a copy. */
static tapvm_error *take_snapshot(tapvm_histogram *histogram, bool resets,
                                  tapvm_snapshot **snapshot)
{
    tapvm_instrumenter_collect(histogram->instrumenter);
    *snapshot = NULL;
    tapvm_error *misuse = tapvm_instrumenter_check(histogram->instrumenter);
    if (misuse)
        return misuse;
    pthread_mutex_lock(&histogram->lock);
    uint64_t time_ns = now_ns();
    struct histogram *next =
        resets ? histogram_new(&histogram->groups) : histogram_copy(histogram->table);
    *snapshot = next ? snapshot_of(histogram->table, histogram->start_ns, time_ns) : NULL;
    if (*snapshot) {
        histogram->table = next;
        histogram->start_ns = resets ? time_ns : histogram->start_ns;
    } else {
        histogram_free(next);
    }
    pthread_mutex_unlock(&histogram->lock);
    return *snapshot ? NULL : error_out_of_memory();
}

tapvm_error *tapvm_histogram_snapshot(tapvm_histogram *histogram, tapvm_snapshot **snapshot)
{
    return take_snapshot(histogram, false, snapshot);
}

tapvm_error *tapvm_histogram_snapshot_and_reset(tapvm_histogram *histogram,
                                                tapvm_snapshot **snapshot)
{
    return take_snapshot(histogram, true, snapshot);
}

uint64_t tapvm_snapshot_total(const tapvm_snapshot *snapshot)
{
    return histogram_total(snapshot->table);
}

const tapvm_snapshot_row *tapvm_snapshot_row_at(const tapvm_snapshot *snapshot, size_t index)
{
    return index < snapshot->row_count ? &snapshot->rows[index] : NULL;
}

tapvm_source tapvm_snapshot_row_source(const tapvm_snapshot *snapshot, size_t index)
{
    size_t count;
    const struct histogram_row *rows = histogram_rows(snapshot->table, &count);
    if (index >= count)
        return (tapvm_source){0};
    return (tapvm_source){.file = rows[index].key.file, .line = rows[index].key.line};
}

tapvm_error *tapvm_snapshot_write(const tapvm_snapshot *snapshot, FILE *file, tapvm_format format,
                                  size_t top)
{
    struct histogram_style style = {
        .top = top, .duration_ns = snapshot->duration_ns, .unix_ns = snapshot->unix_ns};
    tapvm_error *error = tool_format(format, &style.format);
    if (!error)
        error = histogram_write(snapshot->table, &style, file);
    return error ? error : tool_flush(file, "the histogram");
}

void tapvm_snapshot_free(tapvm_snapshot *snapshot)
{
    if (!snapshot)
        return;
    histogram_free(snapshot->table);
    free(snapshot);
}
