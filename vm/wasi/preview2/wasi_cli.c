/* wasi:cli: arguments, variables, exit and the standard streams. */
#include "vm/wasi/preview2/interfaces.h"

#include "probes/base/error.h"
#include "probes/base/text.h"
#include "vm/wasi/preview2/open_file.h"

#include <unistd.h>

static bool is_utf8(const char *text)
{
    return text_is_utf8(text, strlen(text));
}

static tapvm_error *get_environment(struct component_call *call, const struct wit_value *in)
{
    (void)in;
    const struct wasi_guest *guest = call->context;
    size_t count = guest->wasi->variables.list.count;
    /* The tuples, and then the name and value of each. */
    struct wit_value *tuples = call_allocate(call, 3 * count + 1, sizeof *tuples);
    if (!tuples)
        return error_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        const char *text = guest->wasi->variables.list.items[i], *equals = strchr(text, '=');
        if (!is_utf8(text))
            return usage_error("the variable %.*s is not UTF-8, which a component needs",
                               (int)(equals - text), text);
        struct wit_value *pair = tuples + count + 2 * i;
        pair[0] = WIT_DATA(text, equals - text);
        pair[1] = wit_string(equals + 1);
        tuples[i] = WIT_LIST(pair, 2);
    }
    return call_return(call, WIT_LIST(tuples, count));
}

static tapvm_error *get_arguments(struct component_call *call, const struct wit_value *in)
{
    (void)in;
    const struct wasi_guest *guest = call->context;
    size_t count = guest->wasi->arguments.list.count;
    struct wit_value *arguments = call_allocate(call, count + 1, sizeof *arguments);
    if (!arguments)
        return error_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        const char *text = guest->wasi->arguments.list.items[i];
        if (!is_utf8(text))
            return usage_error("argument %zu is not UTF-8, which a component needs", i);
        arguments[i] = wit_string(text);
    }
    return call_return(call, WIT_LIST(arguments, count));
}

/* As with a module, the guest's own library chooses where it starts. */
static tapvm_error *initial_cwd(struct component_call *call, const struct wit_value *in)
{
    (void)in;
    return call_return(call, WIT_NONE);
}

const struct host_interface wasi_environment_interface = {
    .name = "wasi:cli/environment@0.2",
    .methods = HOST_METHODS({"get-environment", "-> list<tuple<string, string>>", get_environment},
                            {"get-arguments", "-> list<string>", get_arguments},
                            {"initial-cwd", "-> option<string>", initial_cwd}),
};

static tapvm_error *exit_with_result(struct component_call *call, const struct wit_value *in)
{
    (void)call;
    return tapvm_error_new_exit((int32_t)in[0].tag);
}

static tapvm_error *exit_with_code(struct component_call *call, const struct wit_value *in)
{
    (void)call;
    return tapvm_error_new_exit((int32_t)in[0].number);
}

const struct host_interface wasi_exit_interface = {
    .name = "wasi:cli/exit@0.2",
    .methods = HOST_METHODS({"exit", "result", exit_with_result},
                            {"exit-with-code", "u8", exit_with_code}),
};

static tapvm_error *return_stream(struct component_call *call, uint32_t number)
{
    struct wasi_guest *guest = call->context;
    struct wasi_descriptor *descriptor = descriptors_get(&guest->wasi->descriptors, number);
    struct open_file *file = open_file_new(guest, descriptor, false);
    if (descriptor && !file)
        return error_out_of_memory();
    struct transfer how = {.direction = number == STDIN_FILENO ? POLLIN : POLLOUT,
                           .offset = CURRENT_POSITION};
    struct stream *stream = file_stream_new(file, how);
    open_file_release(file);
    return return_object(call, stream);
}

/* A terminal has no methods, so any object will do. */
static tapvm_error *return_terminal(struct component_call *call, uint32_t number)
{
    struct wasi_guest *guest = call->context;
    struct wasi_descriptor *descriptor = descriptors_get(&guest->wasi->descriptors, number);
    bool is_terminal = descriptor && descriptor->is_terminal;
    descriptor_release(descriptor);
    return call_return(call, is_terminal ? WIT_SOME(WIT_OBJECT(guest)) : WIT_NONE);
}

/* Defines the two interfaces of a standard stream. */
#define STANDARD_STREAM(stream, number, direction)                                                 \
    static tapvm_error *get_##stream(struct component_call *call, const struct wit_value *in)      \
    {                                                                                              \
        (void)in;                                                                                  \
        return return_stream(call, number);                                                        \
    }                                                                                              \
    static tapvm_error *get_terminal_##stream(struct component_call *call,                         \
                                              const struct wit_value *in)                          \
    {                                                                                              \
        (void)in;                                                                                  \
        return return_terminal(call, number);                                                      \
    }                                                                                              \
    const struct host_interface wasi_##stream##_interface = {                                      \
        .name = "wasi:cli/" #stream "@0.2",                                                        \
        .methods = HOST_METHODS({"get-" #stream, "-> " direction "-stream", get_##stream}),        \
    };                                                                                             \
    const struct host_interface wasi_terminal_##stream##_interface = {                             \
        .name = "wasi:cli/terminal-" #stream "@0.2",                                               \
        .methods = HOST_METHODS({"get-terminal-" #stream, "-> option<terminal-" direction ">",     \
                                 get_terminal_##stream}),                                          \
    };

STANDARD_STREAM(stdin, STDIN_FILENO, "input")
STANDARD_STREAM(stdout, STDOUT_FILENO, "output")
STANDARD_STREAM(stderr, STDERR_FILENO, "output")

const struct host_interface wasi_terminal_input_interface = {
    .name = "wasi:cli/terminal-input@0.2",
    .resources = HOST_RESOURCES({"terminal-input", NULL}),
};

const struct host_interface wasi_terminal_output_interface = {
    .name = "wasi:cli/terminal-output@0.2",
    .resources = HOST_RESOURCES({"terminal-output", NULL}),
};
