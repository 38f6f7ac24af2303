/* What both programs need to keep -o from replacing a file that is read. */
#ifndef PROBES_COMMAND_OVERWRITE_H
#define PROBES_COMMAND_OVERWRITE_H

#include "probes/command/file_identity.h"

/* Whether `-o path` would replace a regular file, and which. `path` may be NULL. */
bool overwrite_target(const char *path, struct file_identity *file);

/* "a WebAssembly module", or with `knows_programs` also "a program or library"; else NULL. */
const char *overwrite_kind_by_contents(const char *path, bool knows_programs);

/* The refusal to replace `victim`, or NULL if that is. */
tapvm_error *overwrite_refuse(const char *path, const char *victim);

#endif
