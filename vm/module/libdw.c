/* Finds libdw's functions, once for the process. */
#include "vm/module/libdw.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>

static struct libdw functions;
static bool is_open;

static void open_once(void)
{
    void *library = dlopen(LIBDW_FILE, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return;
    is_open = true;
#define FIND(name) is_open &= (functions.name = dlsym(library, #name)) != NULL;
    LIBDW_FUNCTIONS(FIND)
#undef FIND
    if (is_open)
        functions.elf_version(EV_CURRENT);
}

const struct libdw *libdw_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_once);
    return is_open ? &functions : NULL;
}
