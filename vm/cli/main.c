/* The tapvm program: picks a command. */
#include "probes/base/array.h"
#include "probes/base/error.h"
#include "probes/command/program.h"
#include "vm/cli/cli_command.h"
#include "vm/cli/outcome.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static const struct cli_command *const commands[] = {&run_command, &serve_command, &compile_command,
                                                     &dump_command, &symbolize_command};

static void print_overview(FILE *file)
{
    fputs("tapvm runs WebAssembly modules, and lets you watch them while they run.\n\nUsage:\n",
          file);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        int column = fprintf(file, "  tapvm %s %s", commands[i]->name, commands[i]->arguments);
        fprintf(file, "%*s%s\n", 41 - column, "", commands[i]->summary);
    }
    fputs("  tapvm COMMAND --help                   a command's options\n"
          "  tapvm --version\n"
          "\n"
          "Examples:\n"
          "  tapvm run --dir . app.wasm input.txt\n"
          "  tapvm run --invoke add math.wasm 6 7\n"
          "  tapvm run --histogram=function --top 5 app.wasm\n"
          "\n"
          "A running tapvm needs no option to be observed: sudo tapstat hist -p PID\n",
          file);
}

static const struct cli_command *find_command(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(name, commands[i]->name) == 0)
            return commands[i];
    return NULL;
}

static int unknown_command(const char *word)
{
    if (word[0] == '-')
        message("%s is not a command; options follow one, as in `tapvm run %s ...`", word, word);
    else if (strstr(word, ".wasm") || strchr(word, '/'))
        message("'%s' is not a command; to run a module, use `tapvm run %s`", word, word);
    else
        message("'%s' is not a command: see `tapvm --help`", word);
    return STATUS_USAGE;
}

static int parse_and_run(const struct cli_command *command, struct option_parser *parser,
                         void *settings)
{
    tapvm_error *error = options_read(parser);
    const char *module = error || !*parser->words ? NULL : *parser->words++;
    if (module && command->takes_later_options)
        error = options_read(parser);
    if (error)
        return conclude(error);
    if (!parser->wants_help)
        return command->run(settings, module, parser->words);
    printf("Usage: %s\n", command->usage);
    options_print_help(parser);
    printf("\nExamples:\n%s\n", command->examples);
    return conclude(flush_standard_output());
}

static int dispatch(char **words)
{
    const struct cli_command *command = find_command(words[0]);
    if (!command)
        return unknown_command(words[0]);
    void *settings = calloc(1, command->settings_size);
    if (!settings)
        return conclude(error_out_of_memory());
    struct option_parser parser = {
        .program = "tapvm", .command = command->name, .words = words + 1};
    options_add(&parser, command->options, settings);
    int status = parse_and_run(command, &parser, settings);
    options_free(&parser);
    if (command->free_settings)
        command->free_settings(settings);
    free(settings);
    return status;
}

/* Otherwise the next file opened would take a closed one's number, and get what is meant for it. */
static bool fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    return true;
}

int main(int argc, char **argv)
{
    static const struct program tapvm = {"tapvm", print_overview, .run_command = dispatch};
    this_program = &tapvm;
    if (!fill_standard_descriptors())
        return conclude(error_from_errno("cannot open /dev/null for a closed standard stream"));
    /* A write past `ulimit -f` then fails like one to a full disk, and is reported. */
    (void)signal(SIGXFSZ, SIG_IGN);
    /* Help on what is no command is the overview. */
    if (argc > 2 && program_is_help(argv[1]) && !find_command(argv[2]))
        argc = 2;
    return program_main(argc, argv);
}
