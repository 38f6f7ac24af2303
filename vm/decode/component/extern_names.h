/* The rules for the names of imports, exports and the members of types. */
#ifndef VM_DECODE_COMPONENT_EXTERN_NAMES_H
#define VM_DECODE_COMPONENT_EXTERN_NAMES_H

#include "vm/decode/component/component_decoder.h"

/* Adds a member whose interned name may be any that the list does not have. */
void add_distinct(struct component_decoder *decoder, struct member_list *list, const char *what,
                  struct wasm_bytes name, enum component_sort sort,
                  const struct component_type *type);

/* Reads the name of a field, a case, a flag or a parameter, which no other in the list may have. */
struct component_member read_label(struct component_decoder *decoder, struct member_list *list,
                                   const char *what);

enum name_form {
    NAME_LABEL,
    NAME_INTERFACE,
    NAME_CONSTRUCTOR,
    NAME_METHOD,
    NAME_STATIC,
};

struct extern_name {
    struct wasm_bytes text; /* interned */
    enum name_form form;
    struct wasm_bytes resource, function; /* its parts, where it has them */
    bool implements_interface;
};

struct extern_name read_extern_name(struct component_decoder *decoder);

/* Adds an import or an export, if the name is new and fits its type. */
void add_extern(struct component_decoder *decoder, struct member_list *list, const char *what,
                const struct extern_name *name, enum component_sort sort,
                const struct component_type *type);

/* Lets the functions that follow in the list be this resource's constructor and methods. */
void name_resource(struct component_decoder *decoder, struct member_list *list,
                   const struct component_type *resource);

#endif
