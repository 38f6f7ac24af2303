/*
 * Only in the shared libraries. Each holds the whole framework under the same symbols, and the
 * loader binds every caller to the first in the global scope. Thus a process has one watcher and
 * one control channel. This puts a library there even if it came with a plug-in's RTLD_LOCAL.
 */
#include <dlfcn.h>

__attribute__((constructor)) static void join_global_scope(void)
{
    Dl_info library;
    if (dladdr((void *)join_global_scope, &library))
        dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
}
