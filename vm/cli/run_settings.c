/* The options of `tapvm run`: one table, from which they are read and their help is printed. */
#include "vm/cli/run_settings.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "probes/base/text.h"
#include "vm/cli/options.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static tapvm_error *add_pair(pair_list *list, const char *left, const char *left_end,
                             const char *right)
{
    struct pair pair = {strndup(left, (size_t)(left_end - left)), right};
    if (pair.left && ARRAY_PUSH(list, pair))
        return NULL;
    free(pair.left);
    return error_out_of_memory();
}

static tapvm_error *read_directory(const char *text, void *list)
{
    const char *separator = strstr(text, "::");
    const char *guest = separator ? separator + 2 : text;
    if (separator == text || !*guest)
        return tapvm_error_new(TAPVM_ERROR_USAGE,
                               "'%s' is not HOST or HOST::GUEST, as in data::/data", text);
    return add_pair(list, text, separator ? separator : strchr(text, '\0'), guest);
}

static tapvm_error *read_variable(const char *text, void *list)
{
    const char *name_end = strchrnul(text, '=');
    if (name_end == text)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "'%s' has no name: write NAME=VALUE or NAME",
                               text);
    const char *value = *name_end ? name_end + 1 : getenv(text);
    return value ? add_pair(list, text, name_end, value) : NULL;
}

static tapvm_error *read_listener(const char *text, void *list)
{
    struct address address;
    tapvm_error *error = address_parse(text, &address);
    if (!error && !ARRAY_PUSH((address_list *)list, address))
        error = error_out_of_memory();
    return error;
}

static tapvm_error *read_size(const char *text, void *bytes)
{
    tapvm_error *error = size_parse(text, bytes);
    if (!error && *(uint64_t *)bytes == 0)
        error = tapvm_error_new(TAPVM_ERROR_USAGE, "the size must be above zero");
    return error;
}

static tapvm_error *read_duration(const char *text, void *duration_ns)
{
    tapvm_error *error = duration_parse(text, duration_ns);
    if (!error && *(uint64_t *)duration_ns < NS_PER_MS)
        error = tapvm_error_new(TAPVM_ERROR_USAGE, "the duration must be at least 1ms");
    return error;
}

static tapvm_error *read_count(const char *text, void *count)
{
    return count_parse(text, count);
}

static tapvm_error *read_histogram(const char *text, void *member)
{
    struct histogram_request *request = member;
    request->is_wanted = true;
    return groups_add(text, &request->groups);
}

static tapvm_error *read_format(const char *text, void *format)
{
    return format_parse(text, format);
}

static tapvm_error *read_tier(const char *text, void *tiering)
{
    static const char *const names[] = {[TAPVM_TIERING_AUTO] = "auto",
                                        [TAPVM_TIERING_INTERPRETED] = "interpreted",
                                        [TAPVM_TIERING_COMPILED] = "compiled"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (text_is_word(text, strlen(text), names[i])) {
            *(tapvm_tiering *)tiering = (tapvm_tiering)i;
            return NULL;
        }
    }
    return tapvm_error_new(TAPVM_ERROR_USAGE, "'%s' is not auto, interpreted or compiled", text);
}

static tapvm_error *read_compilations(const char *text, void *report)
{
    if (text && !text_is_word(text, strlen(text), "details"))
        return tapvm_error_new(TAPVM_ERROR_USAGE, "its only value is 'details', not '%s'", text);
    *(enum compilation_report *)report = text ? COMPILATIONS_DETAILED : COMPILATIONS_BRIEF;
    return NULL;
}

#define INTO(reader, member) .read = reader, .offset = offsetof(struct run_settings, member)

static const struct command_option rows[] = {
    {.help = "What the guest may reach (nothing by default; each may be repeated):"},
    {"--dir", "HOST[::GUEST]", "a directory, which the guest sees as GUEST",
     INTO(read_directory, directories)},
    {"--env", "NAME[=VALUE]", "a variable, by default with tapvm's own value",
     INTO(read_variable, variables)},
    {"--listen", "ADDR:PORT", "a listening socket; port 0 picks one and prints it",
     INTO(read_listener, listeners)},

    {.help = "Running:"},
    {"--invoke", "NAME", "call this export with ARGS, and print its results",
     INTO(option_text, invoke)},
    {"--max-memory", "SIZE", "the limit of linear memory, such as 64M",
     INTO(read_size, store.max_memory_bytes)},
    {"--max-stack", "SIZE", "the limit of the call stack; 128M by default",
     INTO(read_size, store.max_stack_bytes)},
    {"--timeout", "DURATION", "stop the guest after this long, such as 1.5s",
     INTO(read_duration, timeout_ns)},

    {.help = "Compiling:"},
    {"--tier", "TIER",
     "auto (the default), interpreted, or compiled:\neach function before it first runs",
     INTO(read_tier, engine.tiering)},
    {"--allow-precompiled", NULL,
     "trust the native code that `tapvm compile`\nstored; it runs outside the sandbox",
     INTO(option_switch, engine.allow_precompiled), .is_never_suggested = true},
    {"--no-counting-ahead", NULL, "compile code that counts only when asked to",
     INTO(option_switch, engine.no_counting_ahead)},
    {"--perf-map", NULL, "name compiled code for perf and bpftrace", INTO(option_switch, perf_map)},

    {.help = "Reports (no root needed):"},
    {"--trace", NULL, "print each instruction before it runs; slow",
     INTO(option_switch, reports.trace)},
    {"--trace-compilation", "details", "print what the compiler does; details add\nits queue",
     INTO(read_compilations, reports.compilations), .value_is_optional = true},
    {"--histogram", "GROUPS",
     "count executed instructions, grouped by any of\nfunction, tier, thread, source, module, "
     "language",
     INTO(read_histogram, reports.histogram), .value_is_optional = true},
    {"--histogram-interval", "DURATION", "print and reset the histogram this often",
     INTO(read_duration, reports.interval_ns)},
    {"--top", "N", "keep the histogram's N largest rows", INTO(read_count, reports.top)},
    {"--filter", "FILTER", "only these functions: part, =whole, gl*b, ~not",
     INTO(option_filter, reports.filter)},
    {"--module-filter", "FILTER", "only these modules", INTO(option_filter, reports.module_filter)},
    {"--format", "text|json", "text by default; JSON is one object a line",
     INTO(read_format, reports.format)},
    {"-o", "FILE", "in place of standard error; - is standard output",
     INTO(option_text, reports.path), .known_as = "--output"},

    {.help = "Help:"},
    {"--help", NULL, "print this", INTO(option_switch, wants_help)},
    {"-h", NULL, "the same", INTO(option_switch, wants_help)},
};

static const struct command_options options = {"run", rows, COUNT_OF(rows)};

/* In `--histogram function app.wasm`, the groups stand where the module should. */
static bool is_stray_groups(const char *before, const char *word)
{
    if (strcmp(before, "--histogram") != 0 || access(word, F_OK) == 0)
        return false;
    struct groups groups;
    tapvm_error *error = groups_parse(word, &groups);
    bool are_groups = !error;
    tapvm_error_free(error);
    return are_groups;
}

static bool is_stray_details(const char *before, const char *word)
{
    return strcmp(before, "--trace-compilation") == 0 &&
           text_is_word(word, strlen(word), "details") && access(word, F_OK) != 0;
}

tapvm_error *run_settings_read(int argc, char **argv, struct run_settings *settings)
{
    *settings = (struct run_settings){
        .engine.size = sizeof settings->engine,
        .store.size = sizeof settings->store,
    };
    int next = 1;
    tapvm_error *error = options_read(&options, argc, argv, &next, settings);
    if (error || settings->wants_help)
        return error;
    if (next == argc)
        return tapvm_error_new(TAPVM_ERROR_USAGE,
                               "no module to run: tapvm run [OPTIONS] MODULE [ARGS...]");
    if (is_stray_groups(argv[next - 1], argv[next]))
        return tapvm_error_new(TAPVM_ERROR_USAGE, "groups follow an equals sign: --histogram=%s",
                               argv[next]);
    if (is_stray_details(argv[next - 1], argv[next]))
        return tapvm_error_new(TAPVM_ERROR_USAGE,
                               "details follows an equals sign: --trace-compilation=details");
    settings->module_path = argv[next];
    settings->arguments = argv + next + 1;
    settings->argument_count = (size_t)(argc - next - 1);
    if (settings->reports.interval_ns)
        settings->reports.histogram.is_wanted = true;
    return NULL;
}

/* A guest's own --format or --timeout often has a value that ours would refuse. */
static bool reads_as_option(char **words, size_t count)
{
    bool takes_next = count > 1 && words[1][0] != '-';
    struct run_settings scratch = {0};
    int next = 0;
    tapvm_error *error = options_read(&options, takes_next ? 2 : 1, words, &next, &scratch);
    bool is_option = !error && !scratch.wants_help && !scratch.engine.allow_precompiled;
    tapvm_error_free(error);
    run_settings_free(&scratch);
    return is_option;
}

const char *run_settings_late_option(const struct run_settings *settings, bool with_letters)
{
    for (size_t i = 0; i < settings->argument_count; i++) {
        const char *word = settings->arguments[i];
        if (options_include(&options, word) && (with_letters || word[1] == '-') &&
            reads_as_option(settings->arguments + i, settings->argument_count - i))
            return word;
    }
    return NULL;
}

static void free_pairs(pair_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].left);
    free(list->items);
}

void run_settings_free(struct run_settings *settings)
{
    free_pairs(&settings->directories);
    free_pairs(&settings->variables);
    free(settings->listeners.items);
    filter_free(settings->reports.filter);
    filter_free(settings->reports.module_filter);
}

void run_print_help(void)
{
    puts("Usage: tapvm run [OPTIONS] MODULE [ARGS...]\n"
         "\n"
         "Runs a WebAssembly module with WASI. Options come before MODULE; all that\n"
         "follows it is the guest's. A MODULE of - is read from standard input.");
    options_print_help(&options);
    puts("\n"
         "Examples:\n"
         "  tapvm run --dir . --env LANG app.wasm input.txt\n"
         "  tapvm run --listen 127.0.0.1:8080 --max-memory 256M server.wasm\n"
         "  tapvm run --invoke add math.wasm 6 7\n"
         "  tapvm run --histogram=function --top 5 app.wasm\n"
         "  tapvm run --trace --filter 'parse*,~parse_space' -o trace.txt app.wasm\n"
         "\n"
         "Exit status: the guest's; 134 after a trap; 2 for bad usage; 1 for any other\n"
         "failure.");
}
