/*
 * What the parts of the component decoder share.
 *
 * There are two passes. The first validates each nested component once, in terms of abstract
 * resources, and records its definitions. The second, in step_planning.c, runs those definitions
 * for each instantiation, and so finds the concrete resources and the steps.
 *
 * Resources are numbered as they are met. Those that a component or an instance type introduces
 * are therefore one range, and giving it fresh ones is a shift of that range (type_matching.c).
 *
 * Sharing lets a small file describe huge types and many instances, so every walk and allocation
 * spends from one budget. A failure sticks in the reader. After one, a function that gives a type
 * gives a harmless one, and one that gives memory may give NULL.
 */
#ifndef VM_DECODE_COMPONENT_COMPONENT_DECODER_H
#define VM_DECODE_COMPONENT_COMPONENT_DECODER_H

#include "vm/module/reader.h"
#include "vm/module/wasm_component.h"

/* An entry of an index space. */
struct space_entry {
    const struct component_type *type;
    uint32_t definition; /* that gives its value; a type needs none */
};

/* What each uses of struct definition, besides `type`. */
enum definition_kind {
    DEFINE_IMPORT,        /* `name`, `sort` */
    DEFINE_EXPORT,        /* `source`, `sort` */
    DEFINE_MODULE,        /* `index` into the component's modules */
    DEFINE_COMPONENT,     /* `body` */
    DEFINE_BUNDLE,        /* an instance that is made of `entries`, one for each member */
    DEFINE_INSTANTIATION, /* of `source`, with the bundle of definition `index` */
    DEFINE_EXPORT_ALIAS,  /* `name` in `source` */
    DEFINE_OUTER_ALIAS,   /* `source`, in the component that is `index` levels out */
    DEFINE_RESOURCE,      /* `index` is the destructor's definition, or NO_STEP */
    DEFINE_LIFT,          /* `source`, `options` */
    DEFINE_CORE_FUNCTION, /* `step`, `options`, and in `source` a function or a resource */
};

struct definition {
    enum definition_kind kind;
    enum component_sort sort;
    const struct component_type *type;
    struct space_entry source;
    uint32_t index;
    enum component_step_kind step;
    struct canonical_options options; /* with definitions in place of steps */
    union {
        struct wasm_bytes name;
        const struct component_body *body;
        const struct space_entry *entries;
    };
};

/* The last definition is the bundle of its exports. */
struct component_body {
    const struct definition *definitions;
    uint32_t count;
};

/* The members of a type that is being read. */
struct member_list {
    ARRAY(struct component_member) members;
    ARRAY(struct space_entry) entries; /* of exports and arguments: one for each member */
    struct set taken;                  /* names, in the form in which they must differ */
    struct set resources;              /* by their names */
    struct set visible;                /* the types that these imports or exports have named */
};

enum scope_kind {
    SCOPE_COMPONENT,
    SCOPE_COMPONENT_TYPE,
    SCOPE_INSTANCE_TYPE,
    SCOPE_MODULE_TYPE,
};

struct scope {
    struct scope *outer;
    enum scope_kind kind;
    uint32_t depth, first_resource;
    ARRAY(struct space_entry) spaces[SORT_COUNT];
    struct member_list imports, exports;
    ARRAY(struct definition) definitions;

    /* The core types once more, in the form that the readers of modules need. */
    struct wasm_module core;
    size_t core_capacity;
    ARRAY(uint32_t) core_ids;
};

enum resource_origin {
    RESOURCE_ABSTRACT,
    RESOURCE_IMPORTED,
    RESOURCE_DEFINED,
};

/* A regular file, which is read only as far as the decoder has come. */
struct component_file {
    int descriptor;
    const char *trailer_name;
    uint8_t *bytes; /* as many as it has, with untouched pages in place of its large modules */
    uint32_t size, read_until;
};

struct component_decoder {
    struct reader reader;
    struct component_file *file; /* NULL if all the bytes are there */
    struct wasm_component *component;
    const char *module_name;
    struct scope *scope;
    uint64_t work;
    ARRAY(uint8_t) origins; /* of each resource */

    /* A core type's id is its index here, which equivalent types share. */
    ARRAY(struct wasm_defined_type) core_types;
    struct set core_groups;
    ARRAY(wasm_type) part_pool;
    ARRAY(struct wasm_field) field_pool;
};

static inline bool has_failed(const struct component_decoder *decoder)
{
    return decoder->reader.error;
}

/* These place the failure where the reader is. */
#define fail_as(decoder, kind, ...)                                                                \
    reader_fail(&(decoder)->reader, (decoder)->reader.at, kind, __VA_ARGS__)
#define fail_invalid(decoder, ...) fail_as(decoder, TAPVM_ERROR_INVALID, __VA_ARGS__)
void fail_at_code(struct component_decoder *decoder, const char *what, uint8_t code);
void fail_as_asynchronous(struct component_decoder *decoder, const char *feature);
void fail_as_proposed(struct component_decoder *decoder, const char *feature);

/* Both are false after any failure. */
bool spend_work(struct component_decoder *decoder, uint64_t work);
bool expect_memory(struct component_decoder *decoder, bool has_memory);

#define DECODER_PUSH(decoder, array, ...)                                                          \
    (spend_work(decoder, 1 + sizeof(__typeof__(*(array)->items)) / BYTES_OF_WORK) &&               \
     expect_memory(decoder, ARRAY_PUSH(array, __VA_ARGS__)))
#define BYTES_OF_WORK 32

/* Zeroed, or a copy of `items`. It lasts as long as the component. */
void *decoder_allocate(struct component_decoder *decoder, const void *items, size_t count,
                       size_t item_size);
void component_blocks_free(struct component_block *blocks);
void *decoder_set_add(struct component_decoder *decoder, struct set *set, const void *key,
                      size_t key_size, size_t item_size);

/* Interned and ended with a NUL, so that equal names are equal pointers. */
struct wasm_bytes intern_name(struct component_decoder *decoder, struct wasm_bytes name);
struct wasm_bytes read_interned_name(struct component_decoder *decoder);

/* For a message: printable, and not too long. */
struct quoted {
    char text[128];
};
struct quoted quote_name(const void *name, size_t size);

/* The byte before an item that may be absent. */
bool read_presence(struct component_decoder *decoder);
void read_zero(struct component_decoder *decoder, const char *what);

/* The first of `count` new ones. */
uint32_t new_resources(struct component_decoder *decoder, uint32_t count,
                       enum resource_origin origin);

/* Leave a scope also after a failure to enter it. */
void enter_scope(struct component_decoder *decoder, struct scope *scope, enum scope_kind kind);
void leave_scope(struct component_decoder *decoder);
/* Reads how many levels out it is. NULL after a failure. */
const struct scope *read_outer_scope(struct component_decoder *decoder, uint32_t *levels);
void member_list_free(struct member_list *list);

const char *sort_name(enum component_sort sort);
enum component_sort read_core_sort(struct component_decoder *decoder);
enum component_sort read_sort(struct component_decoder *decoder);

/* Reads an index into a space of that scope, or of the current one. */
struct space_entry read_entry_in(struct component_decoder *decoder, const struct scope *scope,
                                 enum component_sort sort);
struct space_entry read_entry(struct component_decoder *decoder, enum component_sort sort);
void add_entry(struct component_decoder *decoder, enum component_sort sort,
               struct space_entry entry);

/* The first only records it. The second also adds it to the index space of its sort. */
uint32_t record_definition(struct component_decoder *decoder, struct definition definition);
struct space_entry add_definition(struct component_decoder *decoder, struct definition definition);

#endif
