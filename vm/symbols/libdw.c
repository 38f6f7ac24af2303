/* Finds libdw's functions, once for the process. */
#include "vm/symbols/libdw.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>

#include "probes/base/large_stack.h"

static struct libdw functions;
static bool is_open;

static void load(void *unused)
{
    (void)unused;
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

static void open_once(void)
{
    if (!call_on_large_stack(load, NULL))
        load(NULL);
}

const struct libdw *libdw_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_once);
    return is_open ? &functions : NULL;
}
