/* Finds libdw's functions, once for the process, and survives its lack of memory. */
#include "vm/symbols/libdw.h"

#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>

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

static __thread jmp_buf *out_of_memory;

void libdw_on_out_of_memory(void)
{
    longjmp(*out_of_memory, 1);
}

bool libdw_call(void (*function)(void *data), void *data)
{
    jmp_buf landing;
    if (setjmp(landing)) {
        out_of_memory = NULL;
        return false;
    }
    out_of_memory = &landing;
    function(data);
    out_of_memory = NULL;
    return true;
}
