/*
 * Lua's functions as the framework's. A chunk is a unit, and gains a function when one is first
 * seen running. A function's instructions are its lines, and an offset is a line's number.
 */
#ifndef FUNCTIONS_H
#define FUNCTIONS_H

#include "names.h"

#include <lua.h>
#include <stdatomic.h>
#include <tapvm/runtime.h>

extern tapvm_instrumenter *instrumenter;
extern const tapvm_opcode line_opcode;

/* Lua shows no prototype, so these tell one function of a chunk from another. */
struct identity {
    uintptr_t c_function; /* 0 for one in Lua */
    int first_line, last_line, parameter_count, upvalue_count;
};

/* It lives until the process exits. */
struct function {
    uint64_t id;
    tapvm_function *handle;
    struct identity identity;
    struct chunk *chunk;
    struct function *next; /* with the same hash */
    char *name;
    struct c_name c_name; /* zero for one in Lua */

    /* It has a counter for its calls, and then one for each line, with or without code. */
    uint32_t first_counter, line_count;
    uint64_t *counters;
    atomic_bool has_code[];
};

/*
 * The function that runs at a level of the stack; `at` is from a hook or lua_getstack. NULL without
 * memory. Neither of these lets Lua collect garbage, so no finaliser runs.
 */
struct function *function_at(lua_State *L, const lua_Debug *at);
/* For a line's event: that function, or else its successor, once it has the line. */
struct function *function_with_line(struct function *function, lua_State *L, const lua_Debug *at);

/* Its place in `has_code`, which is `line_count` or more if it has none. */
static inline uint32_t line_index(const struct function *function, int line)
{
    return (uint32_t)(line - function->identity.first_line);
}

/* The unit of the first chunk that was seen, or NULL. */
tapvm_unit *first_unit(void);

/* For tapvm_language. */
void describe_function(void *unit, uint32_t index, unsigned wanted, tapvm_function_info *info);
tapvm_error *visit_lines(void *unit, uint32_t index, tapvm_code_visitor *visit, void *data);
tapvm_source locate_line(void *unit, uint32_t index, uint32_t offset);
tapvm_source locate_last_line(void *unit, uint32_t index, uint32_t offset);

#endif
