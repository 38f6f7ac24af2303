/* What each parameter of each WASI function is, for preview 1 and for wasi_unstable. */
#ifndef BPF_TAPSTAT_VALUES_WASI_PARAMETERS_H
#define BPF_TAPSTAT_VALUES_WASI_PARAMETERS_H

#include "probes/capture/capture_program.h"

#define WASI_MAX_PARAMETERS 8

enum wasi_form {
    WASI_NUMBER,
    WASI_DESCRIPTOR,
    WASI_FLAGS,  /* `names` are those of the bits, from the lowest */
    WASI_CHOICE, /* `names` are those of the numbers, from 0 */
    WASI_STRING, /* two WebAssembly parameters: an address and a length */
    WASI_TEXT,   /* a buffer that the call fills, with as many bytes as `length` says */
    WASI_VECTOR, /* a list of buffers, with as many bytes as `length` says */
};

struct wasi_type {
    enum wasi_form form;
    enum capture_scalar scalar;
    bool is_result; /* the parameter is the address at which a call that succeeds stores it */
    const char *const *names;            /* ends with NULL */
    const struct wasi_type *in_preview0; /* where that differs */
};

struct wasi_parameter {
    const char *name;
    const struct wasi_type *type;
    const char *length; /* the name of another parameter */
};

struct wasi_signature {
    const char *name;
    struct wasi_parameter parameters[WASI_MAX_PARAMETERS + 1]; /* up to one without a name */
};

extern const struct wasi_signature WASI_SIGNATURES[];
extern const size_t WASI_SIGNATURE_COUNT;

/* What they all return. */
extern const struct wasi_type WASI_ERRNO;

#endif
