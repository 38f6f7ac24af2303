/* Gives the guest of `tapvm run` its streams, arguments, variables, directories and network. */
#include "vm/cli/grants.h"

#include "probes/command/message.h"
#include "vm/cli/directories.h"
#include "vm/cli/module_file.h"
#include "vm/wasi/context.h"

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

/* The guest's own message would say only "Permission denied". */
static void explain_refusal(const char *target, bool is_listening)
{
    static atomic_flag has_explained = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&has_explained))
        return;
    if (is_listening)
        message("note: the guest may not listen on %s; --listen allows an address", target);
    else
        message("note: the guest may not reach %s; --allow-net allows a host", target);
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
    for (size_t i = 0; !error && i < settings->allowed_hosts.count; i++)
        error = tapvm_wasi_allow_network(wasi, settings->allowed_hosts.items[i]);
    wasi->on_refused_network = explain_refusal;
    return error;
}
