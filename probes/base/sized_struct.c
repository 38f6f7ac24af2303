/* Reads the public option structs. */
#include "probes/base/sized_struct.h"

#include <string.h>
#include <sys/param.h>

void sized_copy(void *copy, size_t copy_size, const void *given, size_t given_size)
{
    memset(copy, 0, copy_size);
    memcpy(copy, given, MIN(given_size, copy_size));
}

tapvm_error *options_copy(void *copy, size_t copy_size, const void *given)
{
    memset(copy, 0, copy_size);
    if (!given)
        return NULL;
    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof(size_t))
        return tapvm_error_new(TAPVM_ERROR_USAGE, "set the options' size member to their sizeof");
    for (size_t i = copy_size; i < given_size; i++)
        if (((const char *)given)[i])
            return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED,
                                   "the options use a member that libtapvm " TAPVM_VERSION
                                   " does not have; upgrade the library");
    memcpy(copy, given, MIN(given_size, copy_size));
    return NULL;
}
