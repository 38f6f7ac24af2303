/* `tapvm serve`: loads a component, and has it answer HTTP requests until a signal. */
#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "vm/cli/cli_command.h"
#include "vm/cli/grants.h"
#include "vm/cli/module_file.h"
#include "vm/cli/outcome.h"
#include "vm/cli/server/libmicrohttpd.h"
#include "vm/cli/server/server_threads.h"
#include "vm/state/instance.h"
#include "vm/state/memory_template.h"
#include "vm/tiering/queue.h"
#include "vm/wasi/context.h"

#include <tapvm/tools.h>

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#define USAGE "tapvm serve --listen ADDR:PORT [OPTIONS] COMPONENT"
#define DEFAULT_REQUESTS 256
#define DEFAULT_TIMEOUT_NS (30 * NS_PER_S)
/* So that a deadline cannot overflow. */
#define LONGEST_TIMEOUT_NS (UINT64_MAX / 4)
/* A larger one is mostly counters, and to clear them all was half of a JavaScript request. */
#define MOST_CLEARED_INSTANCE_BYTES ((size_t)256 << 10)
#define MOST_FAILURES_A_SECOND 10

/* Guarded by the lock of stderr. */
static struct {
    uint64_t second, left_out;
    unsigned shown;
} failures;

static void show_left_out(void)
{
    if (failures.left_out)
        message("%llu more failed requests were not shown", (unsigned long long)failures.left_out);
    failures.left_out = 0;
}

/* Without the query, which may hold secrets. */
static void show_failed_request(const struct http_message *request, tapvm_error *error)
{
    flockfile(stderr);
    uint64_t second = now_ns() / NS_PER_S;
    failures.shown = second == failures.second ? failures.shown : 0;
    failures.second = second;
    if (failures.shown++ < MOST_FAILURES_A_SECOND) {
        show_left_out();
        message("%.32s %.*s: %s%s", request->method, (int)MIN(strcspn(request->target, "?"), 200),
                request->target, tapvm_error_kind_of(error) == TAPVM_ERROR_TRAP ? "trap: " : "",
                tapvm_error_message(error));
        show_backtrace(error);
    } else {
        failures.left_out++;
    }
    funlockfile(stderr);
    tapvm_error_free(error);
}

static void show_warning(void *data, const char *text)
{
    (void)data;
    message("warning: %s", text);
}

/* Without memory for these, requests only take longer. */
static void make_pools(tapvm_engine *engine, const tapvm_component *component)
{
    engine->stacks = mapping_pool_new();
    for (tapvm_module *const *module = component_modules(component); *module; module++) {
        (*module)->memory_template = memory_template_new((*module)->wasm);
        if (instance_bytes((*module)->wasm) > MOST_CLEARED_INSTANCE_BYTES)
            (*module)->instance_template = memory_template_new_blank();
    }
}

static tapvm_error *load(struct run_settings *settings, struct loaded_file *file,
                         struct request_handler *handler)
{
    const char *path = settings->module_path;
    settings->engine.on_warning = show_warning;
    tapvm_module_options identity = {.name = settings->name,
                                     .labels = settings->labels.items,
                                     .label_count = settings->labels.count};
    tapvm_error *error =
        tapvm_engine_new(&settings->engine, &handler->engine)
            ?: module_file_load(handler->engine, path, &settings->symbols, &identity, file);
    if (error)
        return error;
    if (!file->component)
        return tapvm_error_new(TAPVM_ERROR_LINK,
                               "%s is a core module, and only a component can be served; a module "
                               "that is a server itself runs with `tapvm run --listen`",
                               path);
    handler->component = file->component;
    make_pools(handler->engine, file->component);
    error = module_file_link(path, file->component);
    if (error)
        return error;
    error = component_find_export(file->component, "wasi:http/incoming-handler@0.2", "handle",
                                  "incoming-request, response-outparam", &handler->handle);
    return error ? error_prefix(error, "%s cannot be served", path) : NULL;
}

/* Guests get neither the server's socket nor its standard input. */
static tapvm_error *grant(struct run_settings settings, tapvm_wasi **wasi)
{
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing < 0)
        return error_from_errno("cannot open /dev/null");
    dup2(nothing, STDIN_FILENO);
    close(nothing);
    settings.listeners.count = 0;
    tapvm_error *error = tapvm_wasi_new(wasi) ?: grants_apply(*wasi, &settings);
    if (!error)
        wasi_note_file_size_limit(*wasi);
    return error;
}

/* Limits that no request could meet are better found now than by each client. */
static tapvm_error *try_limits(const struct request_handler *handler)
{
    tapvm_store *store;
    tapvm_error *error = tapvm_store_new(handler->engine, &handler->store_options, &store);
    if (error)
        return error;
    for (tapvm_module *const *module = component_modules(handler->component); !error && *module;
         module++) {
        const struct wasm_module *wasm = (*module)->wasm;
        struct memory *memory = NULL;
        if (wasm->memory_count)
            error = memory_new(wasm->memories[0], store_memory_limit(store),
                               (*module)->memory_template, &memory);
        memory_release(memory);
    }
    tapvm_store_free(store);
    return error;
}

static tapvm_error *listen_and_serve(struct address address, struct request_handler *handler)
{
    int listener;
    tapvm_error *error = address_listen(&address, &listener);
    if (error)
        return error;
    char text[ADDRESS_TEXT_SIZE];
    message("listening on %s", address_text(&address, text));
    error = server_run(handler, listener, text);
    close(listener);
    show_left_out();
    return error;
}

static tapvm_error *check_usage(struct run_settings *settings, const char *path, char **rest)
{
    if (!path)
        return usage_error("no component to serve: " USAGE);
    if (*rest)
        return usage_error("'%s' is one word too many: " USAGE, *rest);
    if (settings->listeners.count != 1)
        return usage_error("give one address to listen on, such as --listen 127.0.0.1:8080");
    return run_settings_complete(settings, path, rest);
}

static int serve(void *values, const char *path, char **rest)
{
    struct run_settings *settings = values;
    tapvm_error *error = check_usage(settings, path, rest);
    if (error)
        return conclude(error);
    server_claim_signals();
    struct loaded_file file = {0};
    struct request_handler handler = {
        .store_options = settings->store,
        .timeout_ns = MIN(settings->timeout_ns ?: DEFAULT_TIMEOUT_NS, LONGEST_TIMEOUT_NS),
        .most_requests = settings->max_requests ?: DEFAULT_REQUESTS,
        .on_failure = show_failed_request};
    error = libmicrohttpd_open() ?: load(settings, &file, &handler);
    if (!error)
        error = try_limits(&handler) ?: grant(*settings, &handler.wasi);
    if (!error && settings->perf_map)
        error = tapvm_perf_map_enable();
    if (!error)
        error = listen_and_serve(settings->listeners.items[0], &handler);
    int status = conclude(error);
    compiler_shut_down();
    tapvm_wasi_free(handler.wasi);
    loaded_file_free(&file);
    tapvm_engine_free(handler.engine);
    /* exit would wait for LLVM to finish code that nobody wants. */
    if (compiler_is_busy())
        _exit(status);
    return status;
}

const struct cli_command serve_command = {
    .name = "serve",
    .arguments = "[OPTIONS] COMPONENT",
    .summary = "answer HTTP requests with a component",
    .usage =
        USAGE "\n\n"
              "Serves a component's wasi:http/incoming-handler, with a fresh instance for each\n"
              "request. SIGTERM or SIGINT lets running requests finish, and then exits with 0.",
    .examples = "  tapvm serve --listen 127.0.0.1:8080 app.wasm\n"
                "  tapvm serve --listen 0.0.0.0:8080 --timeout 5s --max-memory 64M app.wasm\n"
                "  tapvm serve --listen [::1]:8080 --allow-net api.example.com:443 app.wasm",
    .options = serve_options,
    .settings_size = sizeof(struct run_settings),
    .takes_later_options = true,
    .run = serve,
    .free_settings = run_settings_free,
};
