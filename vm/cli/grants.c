/* Gives the guest of `tapvm run` its streams, arguments, variables, directories and listeners. */
#include "vm/cli/grants.h"

#include "probes/command/message.h"
#include "vm/cli/directories.h"
#include "vm/cli/module_file.h"

#include <unistd.h>

static tapvm_error *grant_listener(tapvm_wasi *wasi, struct address address)
{
    bool is_any_port = address_port(&address) == 0;
    int listener;
    tapvm_error *error = address_listen(&address, &listener);
    if (error)
        return error;
    error = tapvm_wasi_add_listener(wasi, listener);
    close(listener);
    char text[ADDRESS_TEXT_SIZE];
    if (!error && is_any_port)
        message("listening on %s", address_text(&address, text));
    return error;
}

tapvm_error *grants_apply(tapvm_wasi *wasi, const struct run_settings *settings)
{
    const struct pair *variables = settings->variables.items;
    tapvm_error *error = tapvm_wasi_set_stdio(wasi, STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO);
    if (!error)
        error = tapvm_wasi_add_argument(wasi, module_file_name(settings->module_path));
    for (size_t i = 0; !error && !settings->invoke && i < settings->argument_count; i++)
        error = tapvm_wasi_add_argument(wasi, settings->arguments[i]);
    if (!error)
        error = directories_grant(wasi, settings);
    for (size_t i = 0; !error && i < settings->variables.count; i++)
        error = tapvm_wasi_set_variable(wasi, variables[i].left, variables[i].right);
    for (size_t i = 0; !error && i < settings->listeners.count; i++)
        error = grant_listener(wasi, settings->listeners.items[i]);
    return error;
}
