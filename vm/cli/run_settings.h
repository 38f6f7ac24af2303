/* What the command line of `tapvm run` or `tapvm serve` asks for. */
#ifndef VM_CLI_RUN_SETTINGS_H
#define VM_CLI_RUN_SETTINGS_H

#include "probes/base/array.h"
#include "probes/command/address.h"
#include "probes/command/report_tools.h"
#include "vm/symbols/aside/symbol_paths.h"

#include <tapvm/wasi.h>

/* "HOST::GUEST" or "NAME=VALUE". `left` is from malloc. */
struct pair {
    char *left;
    const char *right;
};

typedef ARRAY(struct pair) pair_list;
typedef ARRAY(struct address) address_list;
typedef ARRAY(const char *) host_list;
typedef ARRAY(tapvm_label) label_list; /* the keys are from malloc */

/* Strings point into argv. */
struct run_settings {
    const char *module_path;
    char **arguments;
    size_t argument_count;
    const char *invoke;
    const char *name;
    label_list labels;
    pair_list directories;
    pair_list variables;
    address_list listeners;
    host_list allowed_hosts;
    tapvm_engine_options engine;
    tapvm_store_options store;
    tapvm_wasi_thread_options threads;
    uint64_t timeout_ns;
    uint32_t max_requests; /* only for `tapvm serve` */
    const char *core_path;
    bool perf_map;
    struct symbol_paths symbols;
    struct report_settings reports;
};

extern const struct command_option run_options[], serve_options[];

/* Adds the operands, as struct cli_command passes them, to what the options have stored. */
tapvm_error *run_settings_complete(struct run_settings *settings, const char *module, char **rest);
void run_settings_free(void *values);

/*
 * The first of the guest's arguments that would be a good option before the module, or NULL. Many
 * guests have an -o of their own, so that counts only `with_letters`.
 */
const char *run_settings_late_option(const struct run_settings *settings, bool with_letters);

#endif
