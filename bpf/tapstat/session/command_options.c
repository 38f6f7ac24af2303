/* The options that tapstat's commands have in common, and the scopes that they describe. */
#include "bpf/tapstat/session/command_options.h"

#include "bpf/tapstat/os/cgroup.h"
#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "vm/module/wasm_module.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MAX_RING_BYTES (1 << 30)

tapvm_error *option_memory(const char *text, void *member)
{
    uint64_t index;
    tapvm_error *error = option_count(text, &index);
    if (error)
        return error;
    if (index >= WASM_MAX_MEMORIES)
        return usage_error("a module has at most %d memories, numbered from 0", WASM_MAX_MEMORIES);
    *(struct memory_choice *)member = (struct memory_choice){.is_given = true, .index = index};
    return NULL;
}

tapvm_error *option_minimum(const char *text, void *value)
{
    uint64_t *min_ns = value;
    tapvm_error *error = duration_parse(text, min_ns);
    *min_ns = MAX(*min_ns, 1);
    return error;
}

tapvm_error *option_ring_size(const char *text, void *value)
{
    uint64_t *bytes = value;
    tapvm_error *error = size_parse(text, bytes);
    if (!error && (*bytes == 0 || *bytes > MAX_RING_BYTES))
        return usage_error("'%s' must be above 0 and at most 1G", text);
    return error;
}

static tapvm_error *add_pid(pid_array *pids, const char *text, size_t size)
{
    char *word = strndup(text, size);
    uint32_t pid = 0;
    tapvm_error *error = word ? option_positive(word, &pid) : error_out_of_memory();
    free(word);
    for (size_t i = 0; !error && i < pids->count; i++)
        if (pids->items[i] == (pid_t)pid)
            return NULL;
    return error || ARRAY_PUSH(pids, (pid_t)pid) ? error : error_out_of_memory();
}

/* As `pgrep -d,`, `pgrep` and `pidof` print them. */
static tapvm_error *option_pids(const char *text, void *value)
{
    static const char separators[] = ", \t\r\n";
    text += strspn(text, separators);
    tapvm_error *error = *text ? NULL : usage_error("the list of pids is empty");
    while (!error && *text) {
        size_t size = strcspn(text, separators);
        error = add_pid(value, text, size);
        text += size + strspn(text + size, separators);
    }
    return error;
}

static tapvm_error *option_cgroup(const char *text, void *value)
{
    path_array *cgroups = value;
    if (!ARRAY_RESERVE(cgroups, cgroups->count + 1))
        return error_out_of_memory();
    tapvm_error *error = cgroup_resolve(text, &cgroups->items[cgroups->count]);
    cgroups->count += !error;
    return error;
}

static const struct command_option common_options[] = {
    {"--pid", "PID", "a running VM, or several: 1,2", INTO(option_pids, settings, pids),
     .letter = "-p", .only_with = TAKES_PID},
    {"--cgroup", "PATH", "every VM in and under this cgroup, now or later",
     INTO(option_cgroup, settings, cgroups), .only_with = TAKES_CGROUP},
    {"--binary", "PATH", "every process of this program or library, now or later",
     INTO(option_path, settings, binary), .only_with = TAKES_BINARY},
    {"--all", NULL, "every VM on this host, now or later", INTO(option_switch, settings, all),
     .only_with = TAKES_ALL},
    {"--filter", "FILTER", "only these functions: part,=whole,glob*,~excluded",
     INTO(option_filter, settings, filter), .only_with = TAKES_FILTERS},
    {"--module-filter", "FILTER", "only these modules",
     INTO(option_filter, settings, module_filter),
     .only_with = TAKES_FILTERS | TAKES_MODULE_FILTER},
    {"--path", "FILTER", "only HTTP requests with these paths: part,=whole,glob*,~excluded",
     INTO(option_filter, settings, path_filter), .only_with = TAKES_PATH},
    {"--symbols", "PATH", "an unstripped module, debug file, source map or directory",
     INTO(option_symbols, settings, symbols), .only_with = TAKES_SYMBOLS},
    {"--duration", "DURATION", "stop after this long: 500ms, 10s, 2m",
     INTO(option_duration, settings, duration_ns), .letter = "-d", .only_with = TAKES_DURATION},
    {"--interval", "DURATION", "print and reset this often",
     INTO(option_duration, settings, interval_ns), .letter = "-i", .only_with = TAKES_INTERVAL},
    {"--format", "text|json", "JSON is one object a line", INTO(option_format, settings, format),
     .only_with = TAKES_FORMAT},
    {"--output", "FILE", "write here in place of standard output",
     INTO(option_path, settings, output_path), .letter = "-o", .only_with = TAKES_OUTPUT},
    {"--verbose", NULL, "show libbpf's messages", INTO(option_switch, settings, verbose),
     .letter = "-v"},
    {"--help", NULL, "show this help", .letter = "-h"},
    {0},
};

#define SCOPES_TEXT_SIZE 80

static const char *scopes_text(const struct command *command, char text[static SCOPES_TEXT_SIZE])
{
    static const char *const forms[] = {"-p PID", "--cgroup PATH", "--binary PATH", "--all",
                                        "-- COMMAND..."};
    char *end = text;
    *end = '\0';
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (command->takes & (TAKES_PID << i))
            end = stpcpy(stpcpy(end, end == text ? "" : " | "), forms[i]);
    return text;
}

static tapvm_error *check_scope(const struct command *command, struct settings *settings)
{
    char scopes[SCOPES_TEXT_SIZE];
    int given = (settings->pids.count > 0) + (settings->cgroups.count > 0) + !!settings->binary +
                settings->all + !!settings->launch;
    settings->pid = settings->pids.count == 1 ? settings->pids.items[0] : 0;
    settings->spans_processes = !settings->pid && !settings->launch;
    if (command->takes & TAKES_NO_SCOPE) {
        /* So that it outlives whatever reads its standard output. */
        settings->output_path = "/dev/null";
        settings->all |= given == 0;
        if (given == 0 || (given == 2 && settings->all && settings->binary))
            return NULL;
    }
    if (given > 1)
        return usage_error("give only one of %s", scopes_text(command, scopes));
    if (given == 0 && command->start)
        return usage_error("say what to observe: %s", scopes_text(command, scopes));
    return NULL;
}

static tapvm_error *read_rest(const struct command *command, char **rest, bool follows_dashes,
                              struct settings *settings)
{
    bool can_launch = command->takes & (TAKES_LAUNCH | TAKES_COMPANION);
    if (*rest && !(follows_dashes && can_launch))
        return usage_error("unexpected argument '%s'%s", *rest,
                           can_launch ? "; a pid goes after -p, and a command after --" : "");
    if (!*rest && (command->takes & TAKES_COMPANION))
        return usage_error("say what to run meanwhile: -- COMMAND...");
    if (command->takes & TAKES_COMPANION)
        settings->companion = rest;
    else if (*rest)
        settings->launch = rest;
    return check_scope(command, settings);
}

/* Options may stand between and after them. */
static tapvm_error *read_files(struct option_parser *parser, struct settings *settings)
{
    const char **files = settings->files;
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && !parser->wants_help && i < COUNT_OF(settings->files); i++) {
        if (!*parser->words)
            return usage_error("give two files: BEFORE AFTER");
        files[i] = *parser->words++;
        error = parser->has_read_dashes ? NULL : options_read(parser);
    }
    if (!error && !parser->wants_help && strcmp(files[0], "-") == 0 && strcmp(files[1], "-") == 0)
        return usage_error("only one of the files can be standard input");
    return error;
}

tapvm_error *command_options_read(const struct command *command, struct option_parser *parser,
                                  struct settings *settings, void *state)
{
    bool writes = !(command->takes & (TAKES_COMPANION | TAKES_NO_SCOPE));
    parser->takes = command->takes | (writes ? TAKES_OUTPUT : 0);
    options_add(parser, command->options, state);
    options_add(parser, common_options, settings);
    tapvm_error *error = options_read(parser);
    if (!error && (command->takes & TAKES_TWO_FILES))
        error = read_files(parser, settings);
    if (error || parser->wants_help)
        return error;
    return read_rest(command, parser->words, parser->has_read_dashes, settings);
}

void command_options_free(struct option_parser *parser, struct settings *settings)
{
    options_free(parser);
    symbol_paths_free(&settings->symbols);
    free(settings->pids.items);
    for (size_t i = 0; i < settings->cgroups.count; i++)
        free(settings->cgroups.items[i]);
    free((void *)settings->cgroups.items);
}

void command_options_print_help(const struct command *command, const struct option_parser *parser)
{
    char scopes[SCOPES_TEXT_SIZE];
    printf("Usage: tapstat %s [OPTIONS]", command->name);
    if (command->takes & TAKES_ANY_SCOPE)
        printf(command->start && !(command->takes & TAKES_NO_SCOPE) ? " (%s)" : " [%s]",
               scopes_text(command, scopes));
    if (command->takes & TAKES_COMPANION)
        printf(" -- COMMAND...");
    if (command->takes & TAKES_TWO_FILES)
        printf(" BEFORE AFTER");
    printf("\n\nShows %s.\n\nOptions:\n", command->summary);
    options_print_help(parser);
    printf("\nExamples:\n%s", command->examples);
}
