/* Finds libcurl's functions, once for the process. */
#include "vm/wasi/http/libcurl.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>

#include "probes/base/large_stack.h"

static struct libcurl functions;
static bool is_open;

static void load(void *unused)
{
    (void)unused;
    void *library = dlopen(LIBCURL_FILE, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return;
    is_open = true;
#define FIND(name) is_open &= (functions.name = dlsym(library, "curl_" #name)) != NULL;
    LIBCURL_FUNCTIONS(FIND)
#undef FIND
    is_open = is_open && functions.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
}

static void open_once(void)
{
    if (!call_on_large_stack(load, NULL))
        load(NULL);
}

const struct libcurl *libcurl_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_once);
    return is_open ? &functions : NULL;
}
