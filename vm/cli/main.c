/* The tapvm program: picks a command. */
#include "probes/base/array.h"
#include "probes/base/error.h"
#include "vm/cli/compile.h"
#include "vm/cli/dump.h"
#include "vm/cli/messages.h"
#include "vm/cli/run.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct command {
    const char *name;
    const char *arguments;
    const char *help;
    int (*main)(int argc, char **argv); /* argv[0] is the name */
} commands[] = {
    {"run", "[OPTIONS] MODULE [ARGS...]", "run a module", run_command},
    {"compile", "MODULE -o FILE", "add native code to a module", compile_command},
    {"dump", "MODULE | --instructions", "list a module, or the instruction set", dump_command},
};

static void print_help(FILE *file)
{
    fputs("tapvm runs WebAssembly modules, and lets you watch them while they run.\n\nUsage:\n",
          file);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        int column = fprintf(file, "  tapvm %s %s", commands[i].name, commands[i].arguments);
        fprintf(file, "%*s%s\n", 41 - column, "", commands[i].help);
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

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(name, commands[i].name) == 0)
            return &commands[i];
    return NULL;
}

static int help(char *topic)
{
    const struct command *command = topic ? find_command(topic) : NULL;
    if (command)
        return command->main(2, (char *[]){topic, "--help", NULL});
    print_help(stdout);
    return conclude(flush_standard_output());
}

static int unknown_command(const char *word)
{
    if (word[0] == '-')
        say("%s is not a command; options follow one, as in `tapvm run %s ...`", word, word);
    else if (strstr(word, ".wasm") || strchr(word, '/'))
        say("'%s' is not a command; to run a module, use `tapvm run %s`", word, word);
    else
        say("'%s' is not a command: see `tapvm --help`", word);
    return STATUS_USAGE;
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
    if (!fill_standard_descriptors())
        return conclude(error_from_errno("cannot open /dev/null for a closed standard stream"));
    /* A write past `ulimit -f` then fails like one to a full disk, and is reported. */
    (void)signal(SIGXFSZ, SIG_IGN);
    if (argc < 2) {
        print_help(stderr);
        return STATUS_USAGE;
    }
    const char *word = argv[1];
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0)
        return help(argv[2]);
    if (strcmp(word, "--version") == 0) {
        puts("tapvm " TAPVM_VERSION);
        return conclude(flush_standard_output());
    }
    const struct command *command = find_command(word);
    return command ? command->main(argc - 1, argv + 1) : unknown_command(word);
}
