/* tapstat: the way from the command line to one of the commands. */
#include "bpf/tapstat/os/advice.h"
#include "bpf/tapstat/session/command_options.h"
#include "bpf/tapstat/session/session.h"
#include "bpf/tapstat/session/session_inputs.h"
#include "probes/base/error.h"
#include "probes/command/message.h"
#include "probes/command/program.h"

#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COMMAND(name) extern const struct command name##_command;
#include "bpf/tapstat/commands/table.def"
#undef COMMAND

static const struct command *const commands[] = {
#define COMMAND(name) &name##_command,
#include "bpf/tapstat/commands/table.def"
#undef COMMAND
};

static void print_overview(FILE *file)
{
    fputs("Usage: tapstat COMMAND [OPTIONS]\n"
          "               (-p PID | --cgroup PATH | --binary PATH | --all | -- COMMAND...)\n\n"
          "Observes running tapvm processes through eBPF. Attaching needs root.\n\n"
          "Commands:\n",
          file);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(file, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nExamples:\n"
          "  tapstat ps\n"
          "  tapstat hist -p 4242 -d 10s\n"
          "  tapstat hist --by function -- tapvm run app.wasm\n\n"
          "`tapstat COMMAND --help` lists a command's options; `tapstat --version` the release.\n",
          file);
}

static int run_once(const struct command *command, const struct settings *settings, void *state,
                    struct output *output)
{
    /* So that `ulimit -f` fails the write, with a message. */
    (void)signal(SIGXFSZ, SIG_IGN);
    output_hold(output);
    tapvm_error *error = command->run(settings, state, output);
    if (!error) {
        error = output_close(output);
    } else {
        warn_of(output_flush(output));
        output_abandon(output);
    }
    return !error && command->exit_status ? command->exit_status(state) : show_failure(error);
}

static int run(const struct command *command, struct settings *settings, void *state)
{
    programs_route_libbpf(settings->verbose);
    /* A scan's thread would reserve 64 MiB of address space for a heap of its own. */
    mallopt(M_ARENA_MAX, 1);
    tapvm_error *error = session_inputs_protect(settings);
    if (error) {
        show_failure(error);
        return STATUS_USAGE;
    }
    struct output *output;
    error = output_open(settings->output_path, STDOUT_FILENO, &output);
    if (error)
        return show_failure(error);
    return command->start ? session_run(command, settings, state, output)
                          : run_once(command, settings, state, output);
}

static int parse_and_run(const struct command *command, char **words)
{
    void *state = calloc(1, command->state_size + 1);
    if (!state)
        return show_failure(error_out_of_memory());
    struct settings settings = {0};
    struct option_parser parser = {.command = command->name, .words = words, .is_gnu = true};
    tapvm_error *error = command_options_read(command, &parser, &settings, state);
    int status = STATUS_USAGE;
    if (error) {
        message("%s (see `tapstat %s --help`)", tapvm_error_message(error), command->name);
    } else if (parser.wants_help) {
        command_options_print_help(command, &parser);
        status = show_failure(flush_standard_output());
    } else {
        status = run(command, &settings, state);
    }
    tapvm_error_free(error);
    command_options_free(&parser, &settings);
    free(state);
    return status;
}

static int dispatch(char **words)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(words[0], commands[i]->name) == 0)
            return parse_and_run(commands[i], words + 1);
    message("there is no command '%s' (see `tapstat --help`)", words[0]);
    return STATUS_USAGE;
}

int main(int argc, char **argv)
{
    static const struct program tapstat = {"tapstat", print_overview, dispatch, advise_on_limits,
                                           .max_message_bytes = 4095};
    this_program = &tapstat;
    return program_main(argc, argv);
}
