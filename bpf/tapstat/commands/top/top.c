/* tapstat top: a live table of functions, by the instructions and calls that they run a second. */
#include "bpf/tapstat/commands/top/top_table.h"
#include "bpf/tapstat/os/screen.h"
#include "bpf/tapstat/session/losses.h"
#include "bpf/tapstat/session/session.h"
#include "probes/base/error.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "top.skel.h"

#define MAX_KEYS (1 << 18)
/* What stays on the terminal at the end, unless --top says otherwise. */
#define PARTING_ROWS 20

struct top {
    enum top_order order;
    uint64_t limit;

    struct session *session;
    struct top_bpf *bpf;
    struct top_table gathered;

    /* On a terminal */
    struct screen *screen;
    struct top_table shown;
    bool is_paused;
};

/* The screen */

static void put_keys(const struct top *top, FILE *file)
{
    fprintf(file, "by %s%s | sort: i instructions, c calls, t tier, n name | p pause, q quit\n",
            top_order_names[top->order], top->is_paused ? ", paused" : "");
}

static void draw(void *state, struct screen *screen, int height)
{
    struct top *top = state;
    char *text = NULL;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    if (!file)
        return;
    put_keys(top, file);
    top_table_sort(&top->shown, top->order);
    if (top->shown.duration_ns)
        top_table_write_text(&top->shown, top->limit ? top->limit : (uint64_t)MAX(height, 1), file);
    else
        fputs("gathering the first counts\n", file);
    char *rest = fclose(file) == 0 ? text : NULL;
    for (int line = 0; line < height && rest; line++)
        screen_add_line(screen, strsep(&rest, "\n"), line == 1 + TOP_HEADING_LINE);
    free(text);
}

static void press(void *state, int character)
{
    struct top *top = state;
    int letter = isascii(character) ? tolower(character) : 0;
    for (enum top_order order = 0; order < TOP_ORDER_COUNT; order++)
        if (letter == top_order_names[order][0])
            top->order = order;
    if (letter == 'p' || letter == ' ')
        top->is_paused = !top->is_paused;
    if (letter == 'q')
        top->session->is_stopping = true;
}

static void show_gathered(struct top *top)
{
    if (!top->is_paused) {
        struct top_table older = top->shown;
        top->shown = top->gathered;
        top->gathered = older;
    }
    top_table_clear(&top->gathered);
    /* A launched command shares the terminal. */
    screen_update(top->screen, top->session->settings->launch != NULL);
}

/* The last window may be a moment long, so the one that was on the screen joins it. */
static tapvm_error *leave_screen(struct top *top)
{
    screen_close(top->screen);
    top->screen = NULL;
    top->limit = top->limit ? top->limit : PARTING_ROWS;
    if (top->is_paused)
        top_table_clear(&top->gathered);
    top->gathered.duration_ns += top->shown.duration_ns;
    top->gathered.lost += top->shown.lost;
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < top->shown.rows.all.count; i++) {
        const struct top_row *row = top->shown.rows.all.items[i];
        error = top_table_add(&top->gathered, &row->key, &row->counts);
    }
    return error;
}

/* The session */

static tapvm_error *add_sum(void *state, const void *key_bytes, const void *counts)
{
    struct top *top = state;
    const struct top_key *key = key_bytes;
    struct sent_names *names = top->session->names;
    uint64_t id = key->function_id;
    struct row_key row = {.pid = key->process.pid,
                          .id = id,
                          .name = sent_names_find(names, &key->process, NAME_FUNCTION, id),
                          .source_name = sent_names_find_source_name(names, &key->process, id),
                          .module =
                              sent_names_find(names, &key->process, NAME_MODULE, MODULE_OF(id))};
    return report_filter_passes(&top->session->filter, row.name, row.source_name, row.module)
               ? top_table_add(&top->gathered, &row, counts)
               : NULL;
}

static tapvm_error *start(struct session *session, void *state)
{
    struct top *top = state;
    struct settings *settings = session->settings;
    top->session = session;
    settings->interval_ns = settings->interval_ns ? settings->interval_ns : NS_PER_S;
    top->bpf = top_bpf__open();
    tapvm_error *error =
        top->bpf ? session_load(session, top->bpf->skeleton) : error_out_of_memory();
    if (!error)
        error = session_read_sums(session, top->bpf->maps.functions, sizeof(struct top_key),
                                  sizeof(struct top_counts), MAX_KEYS, add_sum);
    if (error || settings->output_path || settings->format != FORMAT_TEXT ||
        !output_is_terminal(session->output))
        return error;
    return screen_open(&session->loop, &(struct screen_view){draw, press, top}, &top->screen);
}

static tapvm_error *write_gathered(struct top *top)
{
    FILE *file = output_file(top->session->output);
    tapvm_error *error = NULL;
    top_table_sort(&top->gathered, top->order);
    if (top->session->settings->format == FORMAT_JSON) {
        error = top_table_write_json(&top->gathered, top->limit, file);
    } else {
        top_table_write_text(&top->gathered, top->limit, file);
        fputc('\n', file);
    }
    top_table_clear(&top->gathered);
    return error;
}

static tapvm_error *report(struct session *session, void *state, const struct window *window)
{
    struct top *top = state;
    top->gathered.duration_ns = window->duration_ns;
    top->gathered.unix_ns = window->unix_ns;
    top->gathered.lost = window->lost;
    session->has_observed = session->filter.has_seen_any;
    report_filter_warn(&session->filter);
    losses_explain(session, &(struct loss_advice){.outcome = "counts were lost",
                                                  .max_keys = MAX_KEYS,
                                                  .for_map = "use a shorter --interval"});
    if (top->screen && !window->is_last) {
        show_gathered(top);
        return NULL;
    }
    tapvm_error *error = top->screen ? leave_screen(top) : NULL;
    explain_no_events(session, window, "guest code was counted", HINT_OF_STACKS);
    return error ? error : write_gathered(top);
}

static void finish(void *state)
{
    struct top *top = state;
    screen_close(top->screen);
    top_table_clear(&top->gathered);
    top_table_clear(&top->shown);
    top_bpf__destroy(top->bpf);
}

static const struct command_option options[] = {
    {"--sort", "COLUMN", "instructions (the default), calls, tier or name",
     ONE_OF(top_order_names, top, order)},
    {"--top", "N", "only the first N rows; 0 shows all", INTO(option_count, top, limit)},
    {0},
};

const struct command top_command = {
    .name = "top",
    .summary = "a live table of functions, by instructions and calls a second",
    .examples = "  tapstat top -p 4242\n"
                "  tapstat top --all --sort calls\n"
                "  tapstat top -p 4242 --top 10 -i 10s >> top.log\n",
    .takes = TAKES_ANY_SCOPE | TAKES_FILTERS | TAKES_DURATION | TAKES_INTERVAL | TAKES_FORMAT |
             TAKES_SYMBOLS,
    .needs = OFFER_BIT(counts),
    .filtered = {.name = "executed function", .module = "running module"},
    .options = options,
    .state_size = sizeof(struct top),
    .start = start,
    .report = report,
    .finish = finish,
};
