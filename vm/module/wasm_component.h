/*
 * A decoded and validated component. Its nesting is gone: all aliases and arguments are resolved,
 * and what remains is one list of steps that makes its core instances. It owns all that it points
 * to, and never changes, so any thread may read it.
 * https://github.com/WebAssembly/component-model/blob/main/design/mvp/Explainer.md
 */
#ifndef VM_MODULE_WASM_COMPONENT_H
#define VM_MODULE_WASM_COMPONENT_H

#include "probes/base/set.h"
#include "vm/module/trailer.h"

#define COMPONENT_MAX_DEPTH 100          /* of types, of components, and of instantiations */
#define COMPONENT_MAX_TYPE_PARTS 1000000 /* of one type, written out in full */
#define COMPONENT_MAX_VALUE_BYTES (1U << 28)
#define COMPONENT_MAX_MODULES 1000
#define COMPONENT_MAX_INSTANCES 10000 /* of components and of core modules, together */
#define COMPONENT_MAX_WORK 4000000    /* definitions and parts of types that validation visits */

#define MAX_FLAT_PARAMETERS 16
#define MAX_FLAT_RESULTS 1

/* What each uses of `members` and `element`. */
enum component_type_kind {
    COMPONENT_BOOL,
    COMPONENT_S8,
    COMPONENT_U8,
    COMPONENT_S16,
    COMPONENT_U16,
    COMPONENT_S32,
    COMPONENT_U32,
    COMPONENT_S64,
    COMPONENT_U64,
    COMPONENT_F32,
    COMPONENT_F64,
    COMPONENT_CHAR,
    COMPONENT_STRING,
    COMPONENT_LIST,       /* of `element`. A map is a list of pairs */
    COMPONENT_FIXED_LIST, /* `length` times `element`, in place */
    COMPONENT_RECORD,     /* its fields */
    COMPONENT_TUPLE,      /* its fields, whose names are "" */
    COMPONENT_VARIANT,    /* its cases, whose types are NULL where they have no payload */
    COMPONENT_ENUM,       /* likewise */
    COMPONENT_OPTION,     /* likewise: "none" and "some" */
    COMPONENT_RESULT,     /* likewise: "ok" and "err" */
    COMPONENT_FLAGS,      /* its names, from bit 0 */
    COMPONENT_OWN,        /* `element` is the resource */
    COMPONENT_BORROW,
    /* The rest are not the types of values. */
    COMPONENT_RESOURCE,
    COMPONENT_FUNCTION,  /* its parameters, laid out as a tuple; `element` is the result, or NULL */
    COMPONENT_INSTANCE,  /* its exports */
    COMPONENT_COMPONENT, /* its exports; `element` is an instance that has its imports */
    COMPONENT_MODULE,    /* likewise */
    COMPONENT_CORE_ITEM,
};

/* The index spaces. The first five are enum wasm_extern_kind. */
enum component_sort {
    SORT_CORE_FUNCTION,
    SORT_CORE_TABLE,
    SORT_CORE_MEMORY,
    SORT_CORE_GLOBAL,
    SORT_CORE_TAG,
    SORT_CORE_TYPE,
    SORT_CORE_INSTANCE,
    SORT_MODULE,
    SORT_FUNCTION,
    SORT_TYPE,
    SORT_COMPONENT,
    SORT_INSTANCE,
    SORT_COUNT,
};

struct component_member {
    const char *name; /* ends with NUL. Outside core modules it is printable ASCII */
    const struct component_type *type;
    uint32_t name_size;
    uint32_t offset;          /* in memory: of a field, a parameter or a case's payload */
    enum component_sort sort; /* of an import or an export */
};

/* Equal types need not be one object. Layouts are the canonical ABI's, for 32-bit memories. */
struct component_type {
    enum component_type_kind kind;
    uint32_t member_count;
    const struct component_member *members;
    const struct component_type *element;
    const char *name;  /* under which it was imported or exported; or NULL */
    uint32_t length;   /* of a fixed list */
    uint32_t resource; /* of a resource: an index into `resources` */

    uint32_t size;
    uint8_t alignment;
    uint8_t tag_size;                  /* of the case's number, in a type that has cases */
    uint8_t flat_count;                /* stops at MAX_FLAT_PARAMETERS + 1 */
    uint8_t flat[MAX_FLAT_PARAMETERS]; /* tapvm_type */
    /* At any depth; in a function, of the parameters alone. */
    bool has_pointers, has_borrows;
    bool is_plain; /* only integers and no padding, so copying its bytes copies a value */
    bool is_map;   /* of the list, and of its pair */

    /* The rest is private to vm/decode/component. */
    bool has_resources, has_nominal_types;
    uint8_t depth;
    uint32_t part_count;
    uint32_t wide_size; /* with 64-bit pointers, which is what the limit is on */
    uint8_t wide_alignment;
    uint32_t bound_first, bound_count; /* the resources that it introduces */
    const uint32_t *by_name;           /* the members' indices, sorted */
    const struct core_item *core;
};

enum string_encoding {
    STRING_UTF8,
    STRING_UTF16,
    STRING_LATIN1_UTF16,
};

#define NO_STEP UINT32_MAX
#define NO_INSTANCE UINT32_MAX /* the host */

struct canonical_options {
    enum string_encoding encoding;
    uint32_t memory, realloc, post_return; /* steps, or NO_STEP */
};

/*
 * A function or a resource that the host must supply is `name` in the imported instance
 * `interface`, as "wasi:io/poll@0.2.3". That is "" outside any instance, and "a#b" in a nested one.
 */
struct component_function {
    const struct component_type *type;
    uint32_t instance;            /* the component instance that lifts it, or NO_INSTANCE */
    const char *interface, *name; /* if it is the host's */
    uint32_t core;                /* otherwise the step that gives the core function */
    struct canonical_options options;
};

/* A component that is instantiated twice has each of its resources twice. */
struct component_resource {
    uint32_t instance;            /* the component instance that defines it, or NO_INSTANCE */
    const char *interface, *name; /* if it is the host's: where it is first imported */
    uint32_t destructor;          /* a step, or NO_STEP */
};

/*
 * An import that is no function and no new resource. The host need not have the name, but if it
 * does, it must be the same thing.
 */
struct optional_import {
    const char *interface, *name;
    bool is_instance;
    uint32_t resource; /* otherwise the earlier one, for which this is another name */
};

/* Each step makes one thing, which later steps name by that step's index. */
enum component_step_kind {
    STEP_INSTANTIATE,  /* a core instance of modules[index], from `imports` */
    STEP_EXPORT,       /* the export `name` of the core instance of step `index` */
    STEP_LOWER,        /* a core function that calls functions[index], by `options` */
    STEP_RESOURCE_NEW, /* these three are core functions, for resources[index] */
    STEP_RESOURCE_DROP,
    STEP_RESOURCE_REP,
};

struct component_step {
    enum component_step_kind kind;
    uint32_t instance; /* the component instance that takes it */
    uint32_t index;
    const uint32_t *imports; /* a step for each of the module's imports, in its order */
    uint32_t import_count;
    struct wasm_bytes name;
    tapvm_signature signature; /* of a core function that the step makes */
    struct canonical_options options;
};

/* An export of the outermost component, or of an instance that it exports. */
struct component_export {
    const char *name;
    enum component_sort sort;
    uint32_t index;                         /* of a function, into `functions` */
    const struct component_export *exports; /* of an instance */
    uint32_t export_count;
};

struct component_module {
    struct wasm_module *wasm;    /* whoever takes it over leaves NULL here */
    struct wasm_trailer trailer; /* what was left in the file; it goes with `wasm` */
    uint32_t offset, size;       /* of its bytes, in the component's file */
};

struct wasm_component {
    const char *name; /* printable, from its name section; or NULL */
    /* Its world, for display. Only here `resource` is not an index into `resources`. */
    const struct component_type *type;
    ARRAY(struct component_module) modules; /* in the file's order, at any depth */

    /* Why no host can instantiate it, such as an imported module; then the rest is incomplete. */
    const char *obstacle;
    ARRAY(uint32_t) parents; /* of each component instance. The outermost is 0, with NO_INSTANCE */
    ARRAY(struct component_function) functions;
    ARRAY(struct component_resource) resources;
    ARRAY(struct optional_import) optional_imports;
    ARRAY(struct component_step) steps;
    const struct component_export *exports;
    uint32_t export_count;

    /* Private: the memory of its types, and its interned names. */
    struct component_block *blocks;
    struct set names;
};

#endif
