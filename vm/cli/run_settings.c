/* The options of `tapvm run` and `tapvm serve`: tables that both reading and the help use. */
#include "vm/cli/run_settings.h"

#include "probes/base/error.h"
#include "probes/base/label.h"
#include "probes/base/quantity.h"
#include "probes/base/text.h"
#include "vm/cli/cli_command.h"
#include "vm/cli/module_file.h"
#include "vm/wasi/network_policy.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_THREADS 65535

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
        return usage_error("'%s' is not HOST or HOST::GUEST, as in data::/data", text);
    return add_pair(list, text, separator ? separator : strchr(text, '\0'), guest);
}

static tapvm_error *read_variable(const char *text, void *list)
{
    const char *name_end = strchrnul(text, '=');
    if (name_end == text)
        return usage_error("'%s' has no name: write NAME=VALUE or NAME", text);
    const char *value = *name_end ? name_end + 1 : getenv(text);
    return value ? add_pair(list, text, name_end, value) : NULL;
}

static tapvm_error *read_name(const char *text, void *name)
{
    return *text ? option_text(text, name) : usage_error("the name is empty");
}

static tapvm_error *read_label(const char *text, void *list)
{
    label_list *labels = list;
    const char *equals = strchr(text, '=');
    if (!equals)
        return usage_error("'%s' is not KEY=VALUE, as in tenant=acme", text);
    size_t size = text_trim(&text, (size_t)(equals - text));
    char *key = strndup(text, size);
    if (key && ARRAY_PUSH(labels, ((tapvm_label){key, equals + 1})))
        return label_check_all(labels->items, labels->count);
    free(key);
    return error_out_of_memory();
}

static tapvm_error *read_listener(const char *text, void *list)
{
    struct address address;
    tapvm_error *error = address_parse(text, &address);
    if (!error && !ARRAY_PUSH((address_list *)list, address))
        error = error_out_of_memory();
    return error;
}

static tapvm_error *read_host(const char *text, void *list)
{
    struct network_policy trial = {0};
    tapvm_error *error = network_policy_add(&trial, text);
    network_policy_free(&trial);
    if (!error && !ARRAY_PUSH((host_list *)list, text))
        error = error_out_of_memory();
    return error;
}

static tapvm_error *read_size(const char *text, void *bytes)
{
    tapvm_error *error = size_parse(text, bytes);
    if (!error && *(uint64_t *)bytes == 0)
        error = usage_error("the size must be above zero");
    return error;
}

static const char *const tiers[] = {[TAPVM_TIERING_AUTO] = "auto",
                                    [TAPVM_TIERING_INTERPRETED] = "interpreted",
                                    [TAPVM_TIERING_COMPILED] = "compiled",
                                    NULL};

static tapvm_error *read_max_threads(const char *text, void *member)
{
    return option_up_to(MOST_THREADS, text, member);
}

/* clang-format off */
#define GRANT_OPTIONS                                                                              \
    {.help = "What the guest may reach (nothing by default; each may be repeated):"},              \
    {"--dir", "HOST[::GUEST]", "a directory, which the guest sees as GUEST",                       \
     INTO(read_directory, run_settings, directories)},                                             \
    {"--env", "NAME[=VALUE]", "a variable, by default with tapvm's own value",                     \
     INTO(read_variable, run_settings, variables)}
#define NETWORK_OPTION                                                                             \
    {"--allow-net", "HOST[:PORT]",                                                                 \
     "a name, address or CIDR range that a component\nmay look up and connect to",                 \
     INTO(read_host, run_settings, allowed_hosts)}
#define SIZE_OPTIONS                                                                               \
    {"--max-memory", "SIZE", "the limit of linear memory and the heap,\nsuch as 64M",              \
     INTO(read_size, run_settings, store.max_memory_bytes)},                                       \
    {"--max-stack", "SIZE", "the limit of the call stack; 128M by default",                        \
     INTO(read_size, run_settings, store.max_stack_bytes)}
#define NAME_AND_TIER_OPTIONS                                                                      \
    {.help = "In metrics, profiles and reports:"},                                                 \
    {"--name", "NAME", "the module's name, in place of its own",                                   \
     INTO(read_name, run_settings, name)},                                                         \
    {"--label", "KEY=VALUE", "a label, such as tenant=acme; may be repeated",                      \
     INTO(read_label, run_settings, labels)},                                                      \
                                                                                                   \
    {.help = "Compiling:"},                                                                        \
    {"--tier", "TIER",                                                                             \
     "auto (the default), interpreted, or compiled:\neach function before it first runs",          \
     ONE_OF(tiers, run_settings, engine.tiering)},                                                 \
    {"--allow-precompiled", NULL,                                                                  \
     "trust the native code that `tapvm compile`\nstored; it runs outside the sandbox",            \
     INTO(option_switch, run_settings, engine.allow_precompiled), .is_never_suggested = true},     \
    {"--no-counting-ahead", NULL, "compile code that counts only when asked to",                   \
     INTO(option_switch, run_settings, engine.no_counting_ahead)},                                 \
    {"--always-count", NULL, "run only code that counts, so that a\nhistogram changes no code",    \
     INTO(option_switch, run_settings, engine.always_count)},                                      \
    {"--perf-map", NULL, "name compiled code for perf and bpftrace",                               \
     INTO(option_switch, run_settings, perf_map)}
/* clang-format on */

const struct command_option run_options[] = {
    GRANT_OPTIONS,
    {"--listen", "ADDR:PORT", "a listening socket; port 0 picks one and prints it",
     INTO(read_listener, run_settings, listeners)},
    NETWORK_OPTION,

    {.help = "Running:"},
    {"--invoke", "NAME", "call this export with ARGS, and print its results",
     INTO(option_text, run_settings, invoke)},
    SYMBOLS_OPTION(run_settings),
    SIZE_OPTIONS,
    {"--max-threads", "N", "how many spawned threads may run at once;\n1,024 by default",
     INTO(read_max_threads, run_settings, threads.max_threads)},
    {"--timeout", "DURATION", "stop the guest after this long, such as 1.5s",
     INTO(option_interval, run_settings, timeout_ns)},
    {"--coredump", "FILE", "at a trap, write the stack and the memory there",
     INTO(option_text, run_settings, core_path)},

    NAME_AND_TIER_OPTIONS,

    {.help = "Reports (no root needed):"},
    REPORT_OPTIONS(run_settings),

    {.help = "Help:"},
    HELP_OPTIONS,
    {0},
};

const struct command_option serve_options[] = {
    {.help = "Serving:"},
    {"--listen", "ADDR:PORT", "where to listen; port 0 picks one",
     INTO(read_listener, run_settings, listeners)},
    {"--max-requests", "N", "how many requests may run at once; 256 by\ndefault. Others get a 503",
     INTO(option_positive, run_settings, max_requests)},
    SYMBOLS_OPTION(run_settings),

    {.help = "For each request:"},
    {"--timeout", "DURATION", "stop its guest after this long; 30s by default",
     INTO(option_interval, run_settings, timeout_ns)},
    SIZE_OPTIONS,

    GRANT_OPTIONS,
    NETWORK_OPTION,

    NAME_AND_TIER_OPTIONS,

    {.help = "Help:"},
    HELP_OPTIONS,
    {0},
};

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

tapvm_error *run_settings_complete(struct run_settings *settings, const char *module, char **rest)
{
    if (!module)
        return usage_error("no module to run: tapvm run [OPTIONS] MODULE [ARGS...]");
    const char *before_module = rest[-2];
    if (is_stray_groups(before_module, module))
        return usage_error("groups follow an equals sign: --histogram=%s", module);
    if (is_stray_details(before_module, module))
        return usage_error("details follows an equals sign: --trace-compilation=details");
    settings->engine.size = sizeof settings->engine;
    settings->threads.size = sizeof settings->threads;
    settings->store.size = sizeof settings->store;
    settings->module_path = module;
    settings->arguments = rest;
    while (rest[settings->argument_count])
        settings->argument_count++;
    return report_settings_complete(&settings->reports);
}

/* A guest's own --format or --timeout often has a value that ours would refuse. */
static bool reads_as_option(char *word, char *next)
{
    struct run_settings scratch = {0};
    char *words[] = {word, next && *next != '-' ? next : NULL, NULL};
    struct option_parser parser = {.program = "tapvm", .command = "run", .words = words};
    options_add(&parser, run_options, &scratch);
    tapvm_error *error = options_read(&parser);
    bool is_option = !error && parser.words > words && !parser.has_read_dashes &&
                     !parser.wants_help && !scratch.engine.allow_precompiled;
    tapvm_error_free(error);
    options_free(&parser);
    run_settings_free(&scratch);
    return is_option;
}

const char *run_settings_late_option(const struct run_settings *settings, bool with_letters)
{
    for (char **word = settings->arguments; *word; word++)
        if ((with_letters || strncmp(*word, "--", 2) == 0) && reads_as_option(word[0], word[1]))
            return *word;
    return NULL;
}

static void free_pairs(pair_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].left);
    free(list->items);
}

void run_settings_free(void *values)
{
    struct run_settings *settings = values;
    free_pairs(&settings->directories);
    free_pairs(&settings->variables);
    free(settings->listeners.items);
    free((void *)settings->allowed_hosts.items);
    for (size_t i = 0; i < settings->labels.count; i++)
        free((char *)settings->labels.items[i].key);
    free(settings->labels.items);
    symbol_paths_free(&settings->symbols);
}
