/* Parses the common options and a command's own with getopt_long, and prints them as help. */
#include "bpf/tapstat/session/command_options.h"

#include "bpf/tapstat/os/cgroup.h"
#include "probes/base/array.h"
#include "probes/base/error.h"
#include "probes/base/quantity.h"

#include <assert.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#define MAX_OPTIONS 32
#define HELP_COLUMN 28
#define MAX_RING_BYTES (1 << 30)

/* What getopt returns for the long form of the first option: above every letter. */
#define FIRST_LONG_CODE 256

#define usage_error(...) tapvm_error_new(TAPVM_ERROR_USAGE, __VA_ARGS__)

tapvm_error *option_switch(const char *text, void *value)
{
    (void)text;
    *(bool *)value = true;
    return NULL;
}

tapvm_error *option_text(const char *text, void *value)
{
    *(const char **)value = text;
    return *text ? NULL : usage_error("the value is empty");
}

tapvm_error *option_count(const char *text, void *value)
{
    return count_parse(text, value);
}

tapvm_error *option_positive(const char *text, void *value)
{
    uint64_t number;
    tapvm_error *error = count_parse(text, &number);
    if (error)
        return error;
    if (number == 0 || number > INT32_MAX)
        return usage_error("'%s' is not between 1 and %d", text, INT32_MAX);
    *(uint32_t *)value = (uint32_t)number;
    return NULL;
}

tapvm_error *option_duration(const char *text, void *value)
{
    uint64_t *duration_ns = value;
    tapvm_error *error = duration_parse(text, duration_ns);
    /* The upper bound lets a duration be added to the clock. */
    if (!error && (*duration_ns == 0 || *duration_ns > INT64_MAX))
        return usage_error("'%s' must be above 0 and below 292 years", text);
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

tapvm_error *option_filter(const char *text, void *value)
{
    return filter_add(text, value);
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

static tapvm_error *option_format(const char *text, void *value)
{
    return format_parse(text, value);
}

#define SETTING(member) offsetof(struct settings, member)

static const struct common_option {
    unsigned taken_with; /* 0 for every command */
    struct command_option option;
} common_options[] = {
    {TAKES_PID, {"pid", 'p', "PID", "a running VM, or several: 1,2", option_pids, SETTING(pids)}},
    {TAKES_CGROUP,
     {"cgroup", 0, "PATH", "every VM in and under this cgroup, now or later", option_cgroup,
      SETTING(cgroups)}},
    {TAKES_BINARY,
     {"binary", 0, "PATH", "every process of this program or library, now or later", option_text,
      SETTING(binary)}},
    {TAKES_ALL,
     {"all", 0, NULL, "every VM on this host, now or later", option_switch, SETTING(all)}},
    {TAKES_FILTERS,
     {"filter", 0, "FILTER", "only these functions: part,=whole,glob*,~excluded", option_filter,
      SETTING(filter)}},
    {TAKES_FILTERS,
     {"module-filter", 0, "FILTER", "only these modules", option_filter, SETTING(module_filter)}},
    {TAKES_DURATION,
     {"duration", 'd', "DURATION", "stop after this long: 500ms, 10s, 2m", option_duration,
      SETTING(duration_ns)}},
    {TAKES_INTERVAL,
     {"interval", 'i', "DURATION", "print and reset this often", option_duration,
      SETTING(interval_ns)}},
    {TAKES_FORMAT,
     {"format", 0, "text|json", "JSON is one object a line", option_format, SETTING(format)}},
    {0,
     {"output", 'o', "FILE", "write here in place of standard output", option_text,
      SETTING(output_path)}},
    {0, {"verbose", 'v', NULL, "show libbpf's messages", option_switch, SETTING(verbose)}},
    {0, {"help", 'h', NULL, "show this help", NULL, 0}},
};

/* All that one command takes, its own options first. */
struct option_list {
    size_t count, own_count;
    const struct command_option *items[MAX_OPTIONS];
};

static struct option_list list_options(const struct command *command)
{
    struct option_list list = {0};
    for (const struct command_option *own = command->options; own && own->name; own++) {
        assert(list.count + COUNT_OF(common_options) < MAX_OPTIONS);
        list.items[list.count++] = own;
    }
    list.own_count = list.count;
    for (size_t i = 0; i < COUNT_OF(common_options); i++) {
        unsigned taken_with = common_options[i].taken_with;
        if (common_options[i].option.letter == 'o' &&
            (command->takes & (TAKES_COMPANION | TAKES_NO_SCOPE)))
            continue;
        if (!taken_with || (command->takes & taken_with))
            list.items[list.count++] = &common_options[i].option;
    }
    return list;
}

struct getopt_tables {
    char letters[2 * MAX_OPTIONS + 3];
    struct option words[MAX_OPTIONS + 1];
};

static struct getopt_tables make_getopt_tables(const struct option_list *list)
{
    /* Stop at the first word that is no option, and tell a missing value from an unknown name. */
    struct getopt_tables tables = {.letters = "+:"};
    char *letter = tables.letters + 2;
    for (size_t i = 0; i < list->count; i++) {
        const struct command_option *option = list->items[i];
        tables.words[i] = (struct option){.name = option->name,
                                          .has_arg = option->argument != NULL,
                                          .val = FIRST_LONG_CODE + (int)i};
        if (option->letter)
            *letter++ = option->letter;
        if (option->letter && option->argument)
            *letter++ = ':';
    }
    return tables;
}

/* The list's count if there is none. */
static size_t index_of_code(const struct option_list *list, int code)
{
    if (code >= FIRST_LONG_CODE)
        return (size_t)code - FIRST_LONG_CODE;
    size_t index = 0;
    while (index < list->count && list->items[index]->letter != code)
        index++;
    return index;
}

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

tapvm_error *options_parse(const struct command *command, int argc, char **argv,
                           struct settings *settings, void *state, bool *wants_help)
{
    struct option_list list = list_options(command);
    struct getopt_tables tables = make_getopt_tables(&list);
    for (;;) {
        int word = optind;
        int code = getopt_long(argc, argv, tables.letters, tables.words, NULL);
        if (code == -1)
            return read_rest(command, argv + optind, optind > word, settings);
        if (code == ':')
            return usage_error("%s needs a value", argv[word]);
        size_t index = index_of_code(&list, code);
        if (index == list.count)
            return usage_error("%s has no option '%s'", command->name, argv[word]);

        const struct command_option *option = list.items[index];
        *wants_help = !option->parse;
        if (*wants_help)
            return NULL;
        char *values = index < list.own_count ? state : (void *)settings;
        tapvm_error *error = option->parse(optarg, values + option->offset);
        if (error)
            return error_prefix(error, "--%s", option->name);
    }
}

void options_free(const struct command *command, struct settings *settings, void *state)
{
    for (const struct command_option *own = command->options; own && own->name; own++)
        if (own->parse == option_filter)
            filter_free(*(struct filter **)((char *)state + own->offset));
    filter_free(settings->filter);
    filter_free(settings->module_filter);
    free(settings->pids.items);
    for (size_t i = 0; i < settings->cgroups.count; i++)
        free(settings->cgroups.items[i]);
    free((void *)settings->cgroups.items);
}

static void print_option(const struct command_option *option, FILE *file)
{
    int width = option->letter ? fprintf(file, "  -%c, ", option->letter) : fprintf(file, "      ");
    width += fprintf(file, "--%s %s", option->name, option->argument ? option->argument : "");
    fprintf(file, "%*s  %s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 0, "", option->help);
}

void options_print_help(const struct command *command, FILE *file)
{
    char scopes[SCOPES_TEXT_SIZE];
    fprintf(file, "Usage: tapstat %s [OPTIONS]", command->name);
    if (command->takes & TAKES_ANY_SCOPE)
        fprintf(file, command->start && !(command->takes & TAKES_NO_SCOPE) ? " (%s)" : " [%s]",
                scopes_text(command, scopes));
    if (command->takes & TAKES_COMPANION)
        fputs(" -- COMMAND...", file);
    fprintf(file, "\n\nShows %s.\n\nOptions:\n", command->summary);
    struct option_list list = list_options(command);
    for (size_t i = 0; i < list.count; i++)
        print_option(list.items[i], file);
    fprintf(file, "\nExamples:\n%s", command->examples);
}
