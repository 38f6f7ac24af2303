/* libmicrohttpd, opened only by `tapvm serve`: it and GnuTLS would slow every start. */
#ifndef VM_CLI_SERVER_LIBMICROHTTPD_H
#define VM_CLI_SERVER_LIBMICROHTTPD_H

#include <microhttpd.h>
#include <tapvm/base.h>

#define LIBMICROHTTPD_FUNCTIONS(FUNCTION)                                                          \
    FUNCTION(start_daemon)                                                                         \
    FUNCTION(stop_daemon)                                                                          \
    FUNCTION(get_daemon_info)                                                                      \
    FUNCTION(add_connection)                                                                       \
    FUNCTION(run)                                                                                  \
    FUNCTION(get_timeout)                                                                          \
    FUNCTION(get_connection_values_n)                                                              \
    FUNCTION(get_reason_phrase_for)                                                                \
    FUNCTION(create_response_from_buffer)                                                          \
    FUNCTION(create_response_from_callback)                                                        \
    FUNCTION(add_response_header)                                                                  \
    FUNCTION(add_response_footer)                                                                  \
    FUNCTION(set_response_options)                                                                 \
    FUNCTION(queue_response)                                                                       \
    FUNCTION(destroy_response)

extern struct libmicrohttpd {
#define DECLARE(name) __typeof__(MHD_##name) *(name);
    LIBMICROHTTPD_FUNCTIONS(DECLARE)
#undef DECLARE
} mhd;

/* Fills `mhd`, before any other thread uses that. */
tapvm_error *libmicrohttpd_open(void);

#endif
