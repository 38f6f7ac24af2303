/* The file of --coredump, which is private, and appears whole or not at all. */
#ifndef VM_CLI_CORE_FILE_H
#define VM_CLI_CORE_FILE_H

#include <tapvm/tapvm.h>

struct core_file;

/* Checks that `path` can be written, and awaits a trap in the store. Free *core in any case. */
tapvm_error *core_file_prepare(const char *path, tapvm_store *store, struct core_file **made);

/* After the trap, before the store is freed. */
tapvm_error *core_file_write(struct core_file *core, const tapvm_error *trap);

/* Accepts NULL. */
void core_file_free(struct core_file *core);

/* Whether a file starts as a core dump does. */
bool core_file_is_at(const char *path);

#endif
