/* Turns C++ and Rust symbols into the names that their authors wrote. */
#ifndef VM_SYMBOLS_DEMANGLE_H
#define VM_SYMBOLS_DEMANGLE_H

#include <stddef.h>

#define DEMANGLE_MAX_SYMBOL_BYTES 4096
#define DEMANGLE_MAX_NAME_BYTES 16384

/*
 * Printable, and without Rust's hash. Anything else, and a symbol past the limits, is only made
 * printable. From malloc; NULL without memory.
 */
char *demangle(const void *symbol, size_t size);

#endif
