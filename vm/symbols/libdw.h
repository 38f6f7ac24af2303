/* elfutils' libdw, opened at first use: it and its four dependencies would slow every start. */
#ifndef VM_SYMBOLS_LIBDW_H
#define VM_SYMBOLS_LIBDW_H

#include <elfutils/libdw.h>
#include <stdbool.h>

#define LIBDW_FILE "libdw.so.1"

#define LIBDW_FUNCTIONS(FUNCTION)                                                                  \
    FUNCTION(elf_version)                                                                          \
    FUNCTION(elf_memory)                                                                           \
    FUNCTION(elf_end)                                                                              \
    FUNCTION(dwarf_begin_elf)                                                                      \
    FUNCTION(dwarf_new_oom_handler)                                                                \
    FUNCTION(dwarf_end)                                                                            \
    FUNCTION(dwarf_get_units)                                                                      \
    FUNCTION(dwarf_ranges)                                                                         \
    FUNCTION(dwarf_srclang)                                                                        \
    FUNCTION(dwarf_child)                                                                          \
    FUNCTION(dwarf_siblingof)                                                                      \
    FUNCTION(dwarf_tag)                                                                            \
    FUNCTION(dwarf_lowpc)                                                                          \
    FUNCTION(dwarf_attr_integrate)                                                                 \
    FUNCTION(dwarf_cu_die)                                                                         \
    FUNCTION(dwarf_getsrcfiles)                                                                    \
    FUNCTION(dwarf_filesrc)                                                                        \
    FUNCTION(dwarf_die_addr_die)                                                                   \
    FUNCTION(dwarf_decl_line)                                                                      \
    FUNCTION(dwarf_attr)                                                                           \
    FUNCTION(dwarf_formref_die)                                                                    \
    FUNCTION(dwarf_formblock)                                                                      \
    FUNCTION(dwarf_formudata)                                                                      \
    FUNCTION(dwarf_getabbrev)                                                                      \
    FUNCTION(dwarf_formstring)                                                                     \
    FUNCTION(dwarf_getsrclines)                                                                    \
    FUNCTION(dwarf_onesrcline)                                                                     \
    FUNCTION(dwarf_lineaddr)                                                                       \
    FUNCTION(dwarf_lineno)                                                                         \
    FUNCTION(dwarf_linecol)                                                                        \
    FUNCTION(dwarf_lineendsequence)                                                                \
    FUNCTION(dwarf_linesrc)

struct libdw {
#define DECLARE(name) __typeof__(name) *(name);
    LIBDW_FUNCTIONS(DECLARE)
#undef DECLARE
};

/* From any thread. NULL when the library is not installed. */
const struct libdw *libdw_open(void);

/* Makes a call that uses libdw. False if it was abandoned halfway, because memory ran out. */
bool libdw_call(void (*function)(void *data), void *data);

/* The handler that does so. libdw's own ends the process. */
__attribute__((noreturn)) void libdw_on_out_of_memory(void);

#endif
