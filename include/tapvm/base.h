/*
 * Values, source positions and errors: what every other header builds on.
 *
 * In every header, a pointer may be NULL only where a comment says so. A struct that starts with
 * `size` takes its own sizeof there, and zero in each member that you do not set. Later releases
 * may add values to an enum, and members to the end of such a struct or of one that the library
 * fills and lends to you.
 */
#ifndef TAPVM_BASE_H
#define TAPVM_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TAPVM_VERSION "0.1.0"

#ifdef __cplusplus
#define TAPVM_API extern "C" __attribute__((visibility("default")))
#else
#define TAPVM_API __attribute__((visibility("default")))
#endif

/* A reference has the top type of its hierarchy here: a `(ref $point)` is a TAPVM_ANYREF. */
typedef enum tapvm_type {
    TAPVM_I32,
    TAPVM_I64,
    TAPVM_F32,
    TAPVM_F64,
    TAPVM_V128,
    TAPVM_FUNCREF,
    TAPVM_EXTERNREF,
    TAPVM_ANYREF, /* a struct, an array, an i31, or a host's reference that was converted */
    TAPVM_EXNREF,
} tapvm_type;

typedef struct tapvm_value {
    tapvm_type type;
    union {
        int32_t i32;
        int64_t i64;
        float f32;
        double f64;
        uint8_t v128[16];
        void *ref; /* NULL is the null reference. A funcref is good only in its own store. */
    };
} tapvm_value;

typedef enum tapvm_tier {
    TAPVM_INTERPRETED,
    TAPVM_COMPILED,
} tapvm_tier;

/* A place in the guest's source. `file` is NULL when unknown; an unknown line or column is 0. */
typedef struct tapvm_source {
    const char *file;
    uint32_t line;
    uint32_t column;
} tapvm_source;

/* A function as its author wrote it, which the guest's compiler may have inlined into another. */
typedef struct tapvm_source_frame {
    const char *function; /* printable, and in the author's spelling */
    tapvm_source source;
} tapvm_source_frame;

/* The most source frames that one instruction has. */
#define TAPVM_MAX_SOURCE_FRAMES 128

/*
 * A function that can fail returns NULL on success, or an error that the caller owns and passes to
 * tapvm_error_free. An error may go to any thread, and may outlive its engine. The library never
 * prints and never exits.
 */
typedef struct tapvm_error tapvm_error;

typedef enum tapvm_error_kind {
    TAPVM_ERROR_USAGE,       /* the caller broke a rule of this API */
    TAPVM_ERROR_SYSTEM,      /* the OS refused, or memory ran out */
    TAPVM_ERROR_LIMIT,       /* past one of the limits in docs/limits.md */
    TAPVM_ERROR_MALFORMED,   /* not a WebAssembly binary */
    TAPVM_ERROR_INVALID,     /* well-formed, but fails validation */
    TAPVM_ERROR_UNSUPPORTED, /* needs a proposal, or a part that this build lacks */
    TAPVM_ERROR_LINK,        /* an import is missing or has another type */
    TAPVM_ERROR_TRAP,
    TAPVM_ERROR_EXIT,   /* the guest asked to exit: see tapvm_error_exit_status */
    TAPVM_ERROR_KILLED, /* by an instrument or tapvm_store_interrupt */
    TAPVM_ERROR_NO_SUCH_SITE,
    TAPVM_ERROR_NOT_INSTRUMENTABLE,
    TAPVM_ERROR_LITE_PROBED,
    TAPVM_ERROR_EXCEPTION, /* one that the guest did not catch: see tapvm_error_exception */
} tapvm_error_kind;

/*
 * Tells a module from its namesakes in metrics and reports. The key is a valid name of a label in
 * Prometheus, and none that is built in. The value is any text.
 */
typedef struct tapvm_label {
    const char *key;
    const char *value;
} tapvm_label;

/* One guest frame of a backtrace. Its strings belong to the error. */
typedef struct tapvm_backtrace_frame {
    const char *module;
    const char *function;
    uint64_t function_id;
    uint32_t offset;
    uint32_t depth; /* from 1 at the outermost call; a gap marks frames left out of a deep stack */
    tapvm_source source;
} tapvm_backtrace_frame;

/* Never NULL: without memory, both return a shared error that says so. */
TAPVM_API tapvm_error *tapvm_error_new(tapvm_error_kind kind, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));
TAPVM_API tapvm_error *tapvm_error_new_exit(int status) __attribute__((returns_nonnull));

/* Accepts NULL. */
TAPVM_API void tapvm_error_free(tapvm_error *error);

TAPVM_API tapvm_error_kind tapvm_error_kind_of(const tapvm_error *error);
/* Printable UTF-8: control and invalid bytes are written as \xNN. It belongs to the error. */
TAPVM_API const char *tapvm_error_message(const tapvm_error *error);
/* Has a meaning only for TAPVM_ERROR_EXIT. */
TAPVM_API int tapvm_error_exit_status(const tapvm_error *error);

/* The frames that the error unwound, innermost first; an exit has none. NULL past the last. */
TAPVM_API const tapvm_backtrace_frame *tapvm_error_frame(const tapvm_error *error, size_t index);
/*
 * What tapvm_function_frames gave for that frame: its inlined functions, innermost first, and then
 * its own. They belong to the error. NULL past the last of either.
 */
TAPVM_API const tapvm_source_frame *tapvm_error_source_frame(const tapvm_error *error, size_t index,
                                                             size_t source_index);

#endif
