/* What a WASI context holds. */
#ifndef VM_WASI_CONTEXT_H
#define VM_WASI_CONTEXT_H

#include "vm/wasi/descriptors.h"
#include "vm/wasi/network_policy.h"

#include <tapvm/wasi.h>

struct wasi_strings {
    ARRAY(char *) list;
    size_t total_bytes; /* with each one's NUL */
};

/* Once a guest runs, only its descriptors and threads change. */
struct tapvm_wasi {
    struct wasi_strings arguments;
    struct wasi_strings variables; /* NAME=VALUE */
    struct wasi_descriptors descriptors;
    struct network_policy network;
    struct wasi_binding *bindings;   /* owned: the `data` of each host function */
    atomic_bool has_file_size_limit; /* so that a call may raise SIGXFSZ */
    /* If set, hears each write to a standard descriptor whose reader has gone, before the guest. */
    void (*on_broken_output)(void);
    /* If set, hears of each host or address that a guest is refused, on that guest's thread. */
    void (*on_refused_network)(const char *target, bool is_listening);

    struct thread_group *threads; /* NULL unless they are defined */
    tapvm_wasi_thread_options thread_options;
    atomic_bool has_refused_thread;
};

/* The name by which a guest of preview 1 or later knows a directory that it was given. */
const char *wasi_preopened_name(const struct wasi_descriptor *directory);

/* Sets `has_file_size_limit`. */
void wasi_note_file_size_limit(tapvm_wasi *wasi);

/* tapvm_wasi_add_directory, without cleaning the guest's name for it. */
tapvm_error *wasi_add_directory_as(tapvm_wasi *wasi, const char *host_path, const char *name);

#endif
