/* tapstat hist: exact counts of executed instructions, summed in the kernel. */
#include "bpf/programs/hist.h"
#include "bpf/tapstat/session/label_groups.h"
#include "bpf/tapstat/session/losses.h"
#include "bpf/tapstat/session/session.h"
#include "bpf/tapstat/target/module_copies.h"
#include "bpf/tapstat/target/target_labels.h"
#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "probes/base/set.h"
#include "probes/command/message.h"
#include "probes/report/histogram.h"
#include "vm/module/instruction.h"
#include "vm/module/reader.h"

#include "hist.skel.h"

#define MAX_KEYS (1 << 18)
#define MAX_KEYS_BY_LINE (1 << 19)
/* In one report. A target that lies can make each of its blocks as long as a function. */
#define MAX_PLACED_INSTRUCTIONS (1 << 26)

struct block_sum {
    struct hist_key key;
    uint64_t count;
};

struct hist {
    struct groups groups;
    uint64_t top;
    bool each, is_flat;
    uint32_t max_keys;

    struct session *session;
    struct hist_bpf *bpf;
    struct hist_needs needs;
    struct histogram *table;
    uint64_t reported_spill;
    ARRAY(struct block_sum) blocks; /* until `collect` */
    uint64_t placed_instructions;
    struct set label_sets; /* of struct label_set, until `collect` */
    bool has_seen_label[MAX_GROUP_LABELS];
};

struct label_set {
    struct label_set_key {
        struct process_key process;
        struct label_ids ids;
    } key;
    json_t *labels;
};

static struct hist_needs needs_of(const struct groups *groups, const struct settings *settings)
{
    return (struct hist_needs){
        .function = groups_have(groups, GROUP_FUNCTION) || settings->filter,
        .module = groups_have(groups, GROUP_MODULE) || settings->module_filter,
        .source = groups_have(groups, GROUP_SOURCE),
        .language = groups_have(groups, GROUP_LANGUAGE),
        .thread = groups_have(groups, GROUP_THREAD),
        .tier = groups_have(groups, GROUP_TIER),
        .blocks = groups_have(groups, GROUP_LINE),
        .labels = groups->label_count > 0,
    };
}

static struct histogram_key name_key(const struct hist *hist, const struct hist_key *key)
{
    struct sent_names *names = hist->session->names;
    const struct process_key *process = &key->process;
    uint64_t id = key->function_id;
    struct hist_needs needs = hist->needs;
    return (struct histogram_key){
        .pid = process->pid,
        .function_id = id,
        .tier = key->tier ? TAPVM_COMPILED : TAPVM_INTERPRETED,
        .thread = key->thread,
        .opcode = needs.blocks && !hist->each
                      ? NULL
                      : sent_names_find(names, process, NAME_OPCODE, key->opcode),
        .function = needs.function ? sent_names_find(names, process, NAME_FUNCTION, id) : "",
        .source_name = needs.function ? sent_names_find_source_name(names, process, id) : NULL,
        .module = needs.module ? sent_names_find(names, process, NAME_MODULE, MODULE_OF(id)) : "",
        .source = needs.source ? sent_names_find(names, process, NAME_SOURCE, id) : "",
        .language = needs.language ? sent_names_find(names, process, NAME_LANGUAGE, id) : "",
    };
}

static void add_row(struct hist *hist, const struct histogram_key *row, uint64_t count)
{
    hist->session->has_too_many_rows |= !histogram_add(hist->table, row, count);
}

static uint32_t add_listed(struct hist *hist, const struct listed_function *function,
                           const struct hist_key *key, struct histogram_key row, uint64_t count)
{
    uint32_t left = key->instructions;
    for (size_t i = listed_index_of(function, key->offset);
         left > 0 && i < function->instruction_count &&
         hist->placed_instructions++ < MAX_PLACED_INSTRUCTIONS;
         i++, left--) {
        row.file = function->instructions[i].file;
        row.line = function->instructions[i].line;
        row.opcode = function->instructions[i].opcode;
        add_row(hist, &row, count);
    }
    return left;
}

/* Gives each of a block's instructions its line and opcode. Returns how many it could not. */
static uint32_t add_by_line(struct hist *hist, const struct hist_key *key, struct histogram_key row,
                            uint64_t count)
{
    const struct listed_function *listed =
        listings_find(&hist->session->listings, (pid_t)key->process.pid, key->function_id);
    if (listed)
        return add_listed(hist, listed, key, row, count);
    const struct wasm_module *wasm =
        module_copies_find(hist->session->copies, (pid_t)key->process.pid, key->function_id);
    uint32_t function = (uint32_t)key->function_id, left = key->instructions;
    if (!wasm || function >= wasm->function_count ||
        key->offset < wasm->functions[function].code_offset ||
        key->offset >= wasm->functions[function].end_offset)
        return left;
    struct reader reader = reader_at(wasm, key->offset);
    reader.end = reader.file + wasm->functions[function].end_offset;
    uint64_t pending = 0; /* for `row`, which a flat table keeps for a whole line */
    for (; left > 0 && hist->placed_instructions < MAX_PLACED_INSTRUCTIONS; left--) {
        struct wasm_instruction instruction;
        read_instruction(&reader, wasm, &instruction);
        hist->placed_instructions += 1 + (reader_offset(&reader) - instruction.offset) / 16;
        if (reader.error)
            break;
        tapvm_source source = wasm_source(wasm, function, instruction.offset);
        if (!hist->is_flat || source.line != row.line || source.file != row.file) {
            add_row(hist, &row, pending);
            pending = 0;
        }
        pending += count;
        row.file = source.file;
        row.line = source.line;
        row.opcode = opcode_rows[instruction.opcode].name;
    }
    add_row(hist, &row, pending);
    tapvm_error_free(reader.error);
    return left;
}

static void name_labels(struct hist *hist, const struct hist_key *key, struct histogram_key *row)
{
    struct label_set_key wanted = {key->process, key->labels};
    struct label_set *set = set_add(&hist->label_sets, &wanted, sizeof wanted, sizeof *set);
    if (set && !set->labels)
        set->labels = target_labels_sent(hist->session->names, &key->process, key->labels);
    for (size_t i = 0; set && i < hist->groups.label_count; i++) {
        row->labels[i] = label_in(set->labels, hist->groups.labels[i]);
        hist->has_seen_label[i] |= *row->labels[i] != '\0';
    }
}

static void forget_labels(struct hist *hist)
{
    for (size_t i = 0; i < hist->label_sets.count; i++)
        json_decref(((struct label_set *)hist->label_sets.items[i])->labels);
    set_clear(&hist->label_sets);
}

static void add_key(struct hist *hist, const struct hist_key *key, uint64_t count)
{
    histogram_limit_rows(hist->table, hist->max_keys);
    struct histogram_key row = name_key(hist, key);
    if (hist->needs.labels)
        name_labels(hist, key, &row);
    if (report_filter_passes(&hist->session->filter, row.function, row.source_name, row.module))
        add_row(hist, &row,
                hist->needs.blocks ? count * add_by_line(hist, key, row, count) : count);
}

static tapvm_error *add_sum(void *state, const void *key, const void *sum)
{
    struct hist *hist = state;
    struct block_sum block = {*(const struct hist_key *)key, *(const uint64_t *)sum};
    if (!hist->needs.blocks || !ARRAY_PUSH(&hist->blocks, block))
        add_key(hist, &block.key, block.count);
    return NULL;
}

static int compare_offsets(const void *left, const void *right)
{
    const struct block_sum *a = left, *b = right;
    return ASCENDING(a->key.offset, b->key.offset);
}

/* In the order of the code, the line tables and the rows stay in the CPU's cache. */
static tapvm_error *collect(void *state)
{
    struct hist *hist = state;
    ARRAY_SORT(&hist->blocks, compare_offsets);
    for (size_t i = 0; i < hist->blocks.count; i++)
        add_key(hist, &hist->blocks.items[i].key, hist->blocks.items[i].count);
    hist->blocks.count = 0;
    forget_labels(hist);
    return NULL;
}

static tapvm_error *check_labels(struct session *session, const struct groups *groups)
{
    static const char *const json_keys[] = {"count", "id", "pid", "file", "source_name"};
    for (size_t i = 0; session->settings->format == FORMAT_JSON && i < groups->label_count; i++)
        for (size_t j = 0; j < COUNT_OF(json_keys); j++)
            if (strcmp(groups->labels[i], json_keys[j]) == 0)
                return usage_error("the label '%s' cannot be a group in JSON, where that key "
                                   "means something else",
                                   json_keys[j]);
    return label_groups_check(session, groups);
}

static tapvm_error *start(struct session *session, void *state)
{
    struct hist *hist = state;
    hist->session = session;
    tapvm_error *error = hist->is_flat ? groups_flatten(&hist->groups) : NULL;
    if (!error)
        error = check_labels(session, &hist->groups);
    if (error)
        return error;
    hist->needs = needs_of(&hist->groups, session->settings);
    if (!hist->max_keys)
        hist->max_keys = hist->needs.blocks ? MAX_KEYS_BY_LINE : MAX_KEYS;
    session->listings.wants_code = hist->needs.blocks;
    if (hist->needs.blocks)
        module_copies_want_all(session->copies);
    hist->table = histogram_new(&hist->groups);
    hist->bpf = hist_bpf__open();
    if (!hist->table || !hist->bpf)
        return error_out_of_memory();

    hist->bpf->rodata->needs = hist->needs;
    bpf_program__set_autoload(hist->bpf->progs.instruction__count,
                              !hist->each && !hist->needs.blocks);
    bpf_program__set_autoload(hist->bpf->progs.block__count, !hist->each && hist->needs.blocks);
    bpf_program__set_autoload(hist->bpf->progs.instruction__enter, hist->each);
    error = session_load(session, hist->bpf->skeleton);
    if (error)
        return error;
    if (hist->each)
        message(
            "--each makes the guest thousands of times slower; without it the counts are equal");
    return session_read_sums(session, hist->bpf->maps.counts, sizeof(struct hist_key),
                             sizeof(uint64_t), hist->max_keys, add_sum);
}

/* Returns how many instructions that is. */
static uint64_t add_spill(struct hist *hist)
{
    uint64_t spill = __atomic_load_n(&hist->bpf->bss->spilled, __ATOMIC_RELAXED);
    uint64_t count = spill - hist->reported_spill;
    hist->reported_spill = spill;
    if (count > 0)
        histogram_add_other(hist->table, count);
    return count;
}

static void explain_losses(struct hist *hist, uint64_t spill)
{
    char count[QUANTITY_TEXT_SIZE], outcome[128] = "events were lost";
    if (spill > 0)
        snprintf(outcome, sizeof outcome, "%s instructions are in " OTHER_NAME "%s",
                 count_text(spill, count),
                 hist->session->filter.names.filter || hist->session->filter.modules.filter
                     ? ", where no filter applies"
                     : "");
    losses_explain(hist->session,
                   &(struct loss_advice){.outcome = outcome,
                                         .max_keys = hist->max_keys,
                                         .for_map = "raise --max-keys, or use --interval"});
}

static tapvm_error *report(struct session *session, void *state, const struct window *window)
{
    struct hist *hist = state;
    explain_losses(hist, add_spill(hist));
    session->has_observed = session->filter.has_seen_any;
    report_filter_warn(&session->filter);
    if (session->has_observed)
        label_groups_warn(&hist->groups, hist->has_seen_label);
    explain_no_events(session, window, "guest code was counted", HINT_OF_STACKS);
    struct histogram_style style = {.format = session->settings->format,
                                    .top = hist->top,
                                    .lost = window->lost,
                                    .duration_ns = window->duration_ns,
                                    .unix_ns = window->unix_ns};
    tapvm_error *error = histogram_write(hist->table, &style, output_file(session->output));

    struct histogram *empty = histogram_new(&hist->groups);
    if (!empty)
        return error ? error : error_out_of_memory();
    histogram_free(hist->table);
    hist->table = empty;
    hist->placed_instructions = 0;
    return error;
}

static void finish(void *state)
{
    struct hist *hist = state;
    histogram_free(hist->table);
    free(hist->blocks.items);
    forget_labels(hist);
    hist_bpf__destroy(hist->bpf);
}

static tapvm_error *option_groups(const char *text, void *groups)
{
    return groups_add_with_labels(text, groups);
}

static const struct command_option options[] = {
    {"--by", "GROUPS",
     "any of function,line,tier,thread,source,module,language,process,\nand labels: "
     "container,pod_uid,unit,build_id, or a key of --label",
     INTO(option_groups, hist, groups)},
    {"--flat", NULL, "leave out the opcodes, so that --top counts functions or lines",
     INTO(option_switch, hist, is_flat)},
    {"--top", "N", "only the largest N rows; 0 shows all", INTO(option_count, hist, top)},
    {"--each", NULL, "count each instruction's own event; slow, for checking",
     INTO(option_switch, hist, each)},
    {"--max-keys", "N", "keys in the kernel's map, past which counts go to (other)",
     INTO(option_positive, hist, max_keys)},
    {0},
};

const struct command hist_command = {
    .name = "hist",
    .summary = "exact counts of executed instructions",
    .examples = "  tapstat hist -p 4242 -d 10s\n"
                "  tapstat hist --by function --top 10 -- tapvm run app.wasm\n"
                "  tapstat hist --by line --flat --top 20 -p 4242 -d 10s\n"
                "  tapstat hist --by module --interval 1s --format json --all\n",
    .takes = TAKES_ANY_SCOPE | TAKES_FILTERS | TAKES_DURATION | TAKES_INTERVAL | TAKES_FORMAT |
             TAKES_SYMBOLS,
    .needs = OFFER_BIT(counts),
    .filtered = {.name = "executed function", .module = "running module"},
    .options = options,
    .state_size = sizeof(struct hist),
    .start = start,
    .collect = collect,
    .report = report,
    .finish = finish,
};
