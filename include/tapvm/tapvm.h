/*
 * Embedding: load WebAssembly modules, link them to the host and to each other, and call them.
 *
 * An engine and its modules may be shared by any threads. A store, with its instances, is used by
 * one thread at a time; give each thread a store to run guests in parallel. Instances, their
 * callables and their signatures belong to the store. The functions that free accept NULL.
 */
#ifndef TAPVM_TAPVM_H
#define TAPVM_TAPVM_H

#include <tapvm/code.h>

typedef struct tapvm_engine tapvm_engine;
typedef struct tapvm_module tapvm_module;
typedef struct tapvm_store tapvm_store;
typedef struct tapvm_instance tapvm_instance;
/* A function of one instance, or of the host. It is also what a funcref points to. */
typedef struct tapvm_callable tapvm_callable;
/* What an exception is thrown with and caught by. */
typedef struct tapvm_exception_tag tapvm_exception_tag;
typedef struct tapvm_memory tapvm_memory;
typedef struct tapvm_table tapvm_table;
typedef struct tapvm_global tapvm_global;

typedef enum tapvm_tiering {
    TAPVM_TIERING_AUTO,        /* interpret, and compile hot functions in the background */
    TAPVM_TIERING_INTERPRETED, /* never compile */
    TAPVM_TIERING_COMPILED,    /* compile each function before it first runs */
} tapvm_tiering;

/* Zero is the default of every member but `size`. */
typedef struct tapvm_engine_options {
    size_t size; /* sizeof this struct, so that it can grow */
    tapvm_tiering tiering;
    /* Saves CPU and memory, but a histogram then takes seconds to start on a large program. */
    bool no_counting_ahead;
    /* Hears once, on any thread, why code is slower than it should be, such as missing LLVM. */
    void (*on_warning)(void *data, const char *message);
    void *warning_data;
    /* Runs the native code that modules hold, outside the sandbox. Only for modules you trust. */
    bool allow_precompiled;
    uint8_t unused[7]; /* padding in hosts built earlier, so it may hold anything */
    /* Makes only code that counts, so that a histogram comes and goes without changing any. */
    bool always_count;
} tapvm_engine_options;

/*
 * `options` may be NULL. The first engine installs handlers for SIGSEGV and SIGBUS, which pass on
 * every fault that is not a guest's. Free an engine after its stores and modules.
 */
TAPVM_API tapvm_error *tapvm_engine_new(const tapvm_engine_options *options, tapvm_engine **engine);
TAPVM_API void tapvm_engine_free(tapvm_engine *engine);
TAPVM_API tapvm_instrumenter *tapvm_engine_instrumenter(tapvm_engine *engine);

/*
 * Both decode and validate a private copy. `name` serves when the module does not name itself. A
 * module that runs from precompiled code keeps its file open.
 */
TAPVM_API tapvm_error *tapvm_module_parse(tapvm_engine *engine, const char *name, const void *bytes,
                                          size_t size, tapvm_module **module);
TAPVM_API tapvm_error *tapvm_module_load(tapvm_engine *engine, const char *path,
                                         tapvm_module **module);

/* Zero is the default of every member but `size`. The texts are copied. */
typedef struct tapvm_module_options {
    size_t size;
    const char *name; /* in place of the module's own, and of its file's */
    const tapvm_label *labels;
    size_t label_count; /* at most 16 */
} tapvm_module_options;

TAPVM_API tapvm_error *tapvm_module_parse_with(tapvm_engine *engine, const void *bytes, size_t size,
                                               const tapvm_module_options *options,
                                               tapvm_module **module);
TAPVM_API tapvm_error *tapvm_module_load_with(tapvm_engine *engine, const char *path,
                                              const tapvm_module_options *options,
                                              tapvm_module **module);

/* The module is unloaded once the stores that instantiated it are freed too. */
TAPVM_API void tapvm_module_free(tapvm_module *module);
TAPVM_API tapvm_unit *tapvm_module_unit(tapvm_module *module);

/* Zero is the default of every member but `size`. */
typedef struct tapvm_compile_options {
    size_t size;
    const char *cpu;  /* "x86-64-v2" or "x86-64-v3"; by default the highest that this CPU has */
    uint32_t threads; /* by default one for each core */
    /* Called on the caller's thread, with bytes of bodies. False cancels: TAPVM_ERROR_KILLED. */
    bool (*on_progress)(void *data, uint64_t done_bytes, uint64_t total_bytes);
    void *progress_data;
    /* A file with a histogram by function, in JSON. Only the hot functions then get code. */
    const char *profile_path;
} tapvm_compile_options;

/*
 * Writes the module to a file, with its native code in a custom section, for an engine that has
 * `allow_precompiled`. A failure leaves the file as it was. `options` may be NULL.
 */
TAPVM_API tapvm_error *tapvm_module_compile(tapvm_module *module, const char *path,
                                            const tapvm_compile_options *options);

/* Zero is the default of every member but `size`. */
typedef struct tapvm_store_options {
    size_t size;
    /* For an instance's memories and the heap together; by default 16 GiB and 4 GiB. */
    uint64_t max_memory_bytes;
    uint64_t max_stack_bytes; /* for the guest's frames; 4 MiB to 16 GiB, by default 128 MiB */
} tapvm_store_options;

/* A store holds what modules may import, and owns their instances. `options` may be NULL. */
TAPVM_API tapvm_error *tapvm_store_new(tapvm_engine *engine, const tapvm_store_options *options,
                                       tapvm_store **store);
/* Never during one of the store's calls. */
TAPVM_API void tapvm_store_free(tapvm_store *store);

/*
 * Ends the store's running call, or else its next one, with TAPVM_ERROR_KILLED. Safe from any
 * thread and from a signal handler. A host function that blocks should check
 * tapvm_store_is_interrupted whenever it wakes; WASI's do so when a signal wakes them.
 */
TAPVM_API void tapvm_store_interrupt(tapvm_store *store);
TAPVM_API bool tapvm_store_is_interrupted(const tapvm_store *store);

/*
 * `caller` is the instance that imported the function, or else an empty one. The results arrive
 * zeroed, with their types set. A returned error unwinds the guest and comes out of tapvm_call. It
 * may call guests again, and must not leave by longjmp or a C++ exception.
 */
typedef tapvm_error *tapvm_host_function(void *data, tapvm_instance *caller,
                                         const tapvm_value *arguments, tapvm_value *results);

/*
 * A TAPVM_ERROR_EXCEPTION stands for an exception, as long as that is among the last 16 for which
 * its store made errors. A host function throws by returning one: a new one, or one that came out
 * of tapvm_call. The first function gives another kind of error if the values do not fit the tag.
 * The second returns the tag, and the first `most` values; NULL for any other error.
 */
TAPVM_API tapvm_error *tapvm_error_new_exception(tapvm_store *store, const tapvm_exception_tag *tag,
                                                 const tapvm_value *values, size_t value_count);
TAPVM_API const tapvm_exception_tag *tapvm_error_exception(const tapvm_error *error,
                                                           tapvm_store *store, tapvm_value *values,
                                                           size_t most);

/*
 * Both make names importable, and a later definition hides an earlier one. A signature reads like
 * "i32 i64 -> f64", or "->" for none. Strings are copied.
 */
TAPVM_API tapvm_error *tapvm_store_define_function(tapvm_store *store, const char *module,
                                                   const char *name, const char *signature,
                                                   tapvm_host_function *function, void *data);
TAPVM_API tapvm_error *tapvm_store_define_instance(tapvm_store *store, const char *module,
                                                   tapvm_instance *instance);

/* Links the module, fills its tables and memory, and runs its start function. */
TAPVM_API tapvm_error *tapvm_instantiate(tapvm_store *store, tapvm_module *module,
                                         tapvm_instance **instance);
TAPVM_API tapvm_store *tapvm_instance_store(const tapvm_instance *instance);

/* Exports. Names have a size because they may hold NUL. NULL and false mean no such export. */
TAPVM_API tapvm_callable *tapvm_instance_function(tapvm_instance *instance, const char *name,
                                                  size_t name_size);
TAPVM_API bool tapvm_instance_global(const tapvm_instance *instance, const char *name,
                                     size_t name_size, tapvm_value *value);

/*
 * The memory that is exported as "memory", or else the first; or NULL with size 0. It never moves
 * and never shrinks.
 */
TAPVM_API uint8_t *tapvm_instance_memory(const tapvm_instance *instance, size_t *size);

typedef struct tapvm_signature {
    const tapvm_type *parameters;
    const tapvm_type *results;
    uint32_t parameter_count;
    uint32_t result_count;
} tapvm_signature;

TAPVM_API const tapvm_signature *tapvm_callable_signature(const tapvm_callable *callable);

/*
 * The counts and the arguments' types must match the signature; an array of none may be NULL. The
 * guest runs on this thread, and uses its stack.
 */
TAPVM_API tapvm_error *tapvm_call(tapvm_callable *callable, const tapvm_value *arguments,
                                  size_t argument_count, tapvm_value *results, size_t result_count);

/* Imports and exports of every kind */

typedef enum tapvm_extern_kind {
    TAPVM_EXTERN_FUNCTION,
    TAPVM_EXTERN_TABLE,
    TAPVM_EXTERN_MEMORY,
    TAPVM_EXTERN_GLOBAL,
    TAPVM_EXTERN_TAG,
} tapvm_extern_kind;

/* Each belongs to its store. Only a memory may be given to another store, which then keeps it. */
typedef struct tapvm_extern {
    tapvm_extern_kind kind;
    union {
        tapvm_callable *function;
        tapvm_table *table;
        tapvm_memory *memory;
        tapvm_global *global;
        const tapvm_exception_tag *tag;
    };
} tapvm_extern;

/* In elements of a table, or in a memory's pages of 64 KiB. */
typedef struct tapvm_limits {
    uint64_t min, max;
    bool has_max;
    bool is_64_bit;      /* its addresses are i64 */
    bool is_shared;      /* a memory that several threads may use at once; it needs a maximum */
    uint8_t reserved[5]; /* zero, for later features */
} tapvm_limits;

/* Members that its kind does not use are zero. One from the library lasts as its engine does. */
typedef struct tapvm_extern_type {
    tapvm_extern_kind kind;
    tapvm_type type;                  /* of a global, or of a table's elements */
    bool is_mutable;                  /* of a global */
    const tapvm_signature *signature; /* of a function or a tag */
    tapvm_limits limits;              /* of a table or a memory */
    /* Private: what a tapvm_type cannot say of a reference. Zero in a type that you write. */
    struct {
        const void *definition;
        uint32_t shape, reserved;
    } exact;
} tapvm_extern_type;

/* The names point into the module. They are UTF-8, may hold NUL, and do not end with one. */
typedef struct tapvm_import {
    const char *module, *name;
    size_t module_size, name_size;
    tapvm_extern_type type;
} tapvm_import;

typedef struct tapvm_export {
    const char *name;
    size_t name_size;
    tapvm_extern_type type;
} tapvm_export;

/* In the module's own order. False past the last. */
TAPVM_API uint32_t tapvm_module_import_count(const tapvm_module *module);
TAPVM_API bool tapvm_module_import(const tapvm_module *module, uint32_t index,
                                   tapvm_import *import);
TAPVM_API uint32_t tapvm_module_export_count(const tapvm_module *module);
TAPVM_API bool tapvm_module_export(const tapvm_module *module, uint32_t index,
                                   tapvm_export *described);

/* Like tapvm_instantiate, with one item for each import, in their order. Names play no part. */
TAPVM_API tapvm_error *tapvm_instantiate_with(tapvm_store *store, tapvm_module *module,
                                              const tapvm_extern *imports, size_t import_count,
                                              tapvm_instance **instance);

/* Makes one item importable by name, like tapvm_store_define_function. */
TAPVM_API tapvm_error *tapvm_store_define(tapvm_store *store, const char *module, const char *name,
                                          tapvm_extern item);

/* False if there is no such export. */
TAPVM_API bool tapvm_instance_export(tapvm_instance *instance, const char *name, size_t name_size,
                                     tapvm_extern *item);

/* The minimum of a table or a memory is its present size. */
TAPVM_API tapvm_extern_type tapvm_extern_type_of(tapvm_extern item);

/*
 * These make objects that last as long as the store. The type may be one that you write, or an
 * import's. A NULL `value` is zero, or a null reference. A function's two names are what tracers
 * call it; they are copied.
 */
TAPVM_API tapvm_error *tapvm_callable_new(tapvm_store *store, const tapvm_extern_type *type,
                                          const char *module, const char *name,
                                          tapvm_host_function *function, void *data,
                                          tapvm_callable **callable);
TAPVM_API tapvm_error *tapvm_memory_new(tapvm_store *store, const tapvm_limits *limits,
                                        tapvm_memory **memory);
TAPVM_API tapvm_error *tapvm_table_new(tapvm_store *store, const tapvm_extern_type *type,
                                       const tapvm_value *value, tapvm_table **table);
TAPVM_API tapvm_error *tapvm_global_new(tapvm_store *store, const tapvm_extern_type *type,
                                        const tapvm_value *value, tapvm_global **global);
TAPVM_API tapvm_error *tapvm_exception_tag_new(tapvm_store *store, const tapvm_extern_type *type,
                                               const tapvm_exception_tag **tag);

/* Any thread may call these two. The bytes never move or shrink. `old_pages` may be NULL. */
TAPVM_API uint8_t *tapvm_memory_data(const tapvm_memory *memory, size_t *size);
TAPVM_API tapvm_error *tapvm_memory_grow(tapvm_memory *memory, uint64_t pages, uint64_t *old_pages);

TAPVM_API uint64_t tapvm_table_size(const tapvm_table *table);
TAPVM_API tapvm_error *tapvm_table_get(const tapvm_table *table, uint64_t index,
                                       tapvm_value *value);
TAPVM_API tapvm_error *tapvm_table_set(tapvm_table *table, uint64_t index,
                                       const tapvm_value *value);
TAPVM_API tapvm_error *tapvm_table_grow(tapvm_table *table, uint64_t count,
                                        const tapvm_value *value);

TAPVM_API tapvm_value tapvm_global_get(const tapvm_global *global);
TAPVM_API tapvm_error *tapvm_global_set(tapvm_global *global, const tapvm_value *value);

#endif
