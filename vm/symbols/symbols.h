/*
 * Names and source positions, from the name section and from the providers of provider.h. Each is
 * read at its first use, from any thread. A damaged section gives less information and a warning,
 * never an error. All text is printable, and lives as long as the module unless it says otherwise.
 */
#ifndef VM_SYMBOLS_SYMBOLS_H
#define VM_SYMBOLS_SYMBOLS_H

#include "vm/module/wasm_module.h"

/* The most that one instruction has: its function, and the inlined calls that lead to it. */
#define SOURCE_MAX_FRAMES TAPVM_MAX_SOURCE_FRAMES

/* The name of a frame whose tables give none. */
#define UNKNOWN_FUNCTION "[unknown]"

struct source_frame {
    const char *function;
    const char *file;      /* NULL when it is unknown */
    uint32_t line, column; /* from 1; 0 when unknown */
};

/* For the decoder. Reads the module's own name only. NULL without memory. */
struct symbols *symbols_new(const struct wasm_module *module, const char *fallback_name);
void symbols_free(struct symbols *symbols);

const char *wasm_module_name(const struct wasm_module *module);
/* Before any other thread has the module. False without memory. */
bool wasm_module_rename(struct wasm_module *module, const char *name);
/* Likewise: stands for the name that the function is exported by. Takes `alias`, from malloc. */
bool wasm_set_export_alias(struct wasm_module *module, uint32_t function, char *alias);
bool wasm_has_export_alias(const struct wasm_module *module, uint32_t function);

/*
 * From the name section, demangled; else a provider's name, an export's, or "func[N]". From malloc;
 * NULL without memory.
 */
char *wasm_function_name(const struct wasm_module *module, uint32_t function);

/* Of a struct or an array; see names_of_type. It lasts as long as the module. */
const char *wasm_object_type_name(const struct wasm_module *module, uint32_t type);

/* The author's spelling, in a language whose linker has another, as Go's has. Otherwise NULL. */
const char *wasm_function_source_name(const struct wasm_module *module, uint32_t function);

/* Static, such as "C" or "Rust", or NULL. */
const char *wasm_function_language(const struct wasm_module *module, uint32_t function);

/* The position in the innermost inlined function. `offset` may be TAPVM_WHOLE_FUNCTION. */
tapvm_source wasm_source(const struct wasm_module *module, uint32_t function, uint32_t offset);

/*
 * The frames of one instruction, innermost first. The first is at wasm_source's position. The last
 * is the function itself, in its author's spelling, at the outermost inlined call. Returns how many
 * it wrote, at least one. Those that do not fit in `most` are left out before the last.
 * As in Go's own tracebacks, a wrapper that Go's compiler wrote gives way to what it inlined.
 */
size_t wasm_source_frames(const struct wasm_module *module, uint32_t function, uint32_t offset,
                          struct source_frame *frames, size_t most);

/* The callee of each call that was inlined into the function, at any depth. NULL past the last. */
const char *wasm_inlined_function(const struct wasm_module *module, uint32_t function,
                                  size_t index);

/*
 * A sentence about tables that turned out to be damaged or unknown, or NULL. Each is returned once.
 * Tables are read on demand, so ask after the questions, until there is none.
 */
const char *wasm_next_source_warning(const struct wasm_module *module);

/* The first such sentence so far, whether or not it has been returned: for tracers, which come and
 * go. */
const char *wasm_source_warning(const struct wasm_module *module);

/* Fails when the module has DWARF, and libdw, which reads it, is not installed. */
tapvm_error *wasm_check_sources(const struct wasm_module *module);

/* Reads all source lines now. */
void wasm_read_sources(const struct wasm_module *module);

#endif
