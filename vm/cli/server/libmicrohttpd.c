/* Finds libmicrohttpd's functions. */
#include "vm/cli/server/libmicrohttpd.h"

#include <dlfcn.h>

struct libmicrohttpd mhd;

tapvm_error *libmicrohttpd_open(void)
{
    void *library = dlopen("libmicrohttpd.so.12", RTLD_LAZY | RTLD_LOCAL);
    bool is_open = library;
#define FIND(name) is_open = is_open && (mhd.name = dlsym(library, "MHD_" #name));
    LIBMICROHTTPD_FUNCTIONS(FIND)
#undef FIND
    return is_open ? NULL
                   : tapvm_error_new(TAPVM_ERROR_UNSUPPORTED,
                                     "serving needs libmicrohttpd (%s); install it", dlerror());
}
