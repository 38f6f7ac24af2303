/* libcurl, opened at first use: it and its thirty dependencies would slow every start. */
#ifndef VM_WASI_HTTP_LIBCURL_H
#define VM_WASI_HTTP_LIBCURL_H

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#define LIBCURL_FILE "libcurl.so.4"

#define LIBCURL_FUNCTIONS(FUNCTION)                                                                \
    FUNCTION(global_init)                                                                          \
    FUNCTION(easy_init)                                                                            \
    FUNCTION(easy_setopt)                                                                          \
    FUNCTION(easy_getinfo)                                                                         \
    FUNCTION(easy_pause)                                                                           \
    FUNCTION(easy_cleanup)                                                                         \
    FUNCTION(multi_init)                                                                           \
    FUNCTION(multi_setopt)                                                                         \
    FUNCTION(multi_add_handle)                                                                     \
    FUNCTION(multi_remove_handle)                                                                  \
    FUNCTION(multi_socket_action)                                                                  \
    FUNCTION(multi_timeout)                                                                        \
    FUNCTION(multi_info_read)                                                                      \
    FUNCTION(multi_cleanup)                                                                        \
    FUNCTION(slist_append)                                                                         \
    FUNCTION(slist_free_all)

struct libcurl {
#define DECLARE(name) __typeof__(curl_##name) *(name);
    LIBCURL_FUNCTIONS(DECLARE)
#undef DECLARE
};

/* From any thread. NULL when the library is not installed. */
const struct libcurl *libcurl_open(void);

#endif
