/* The cases of wasi:http's `error-code`, in their order. */
#ifndef VM_WASI_HTTP_HTTP_ERROR_H
#define VM_WASI_HTTP_HTTP_ERROR_H

/* X(constant, name, payload) */
#define HTTP_ERRORS(X)                                                                             \
    X(DNS_TIMEOUT, "DNS-timeout", "")                                                              \
    X(DNS, "DNS-error", "(DNS-error-payload)")                                                     \
    X(NOT_FOUND, "destination-not-found", "")                                                      \
    X(UNAVAILABLE, "destination-unavailable", "")                                                  \
    X(IP_PROHIBITED, "destination-IP-prohibited", "")                                              \
    X(IP_UNROUTABLE, "destination-IP-unroutable", "")                                              \
    X(REFUSED, "connection-refused", "")                                                           \
    X(TERMINATED, "connection-terminated", "")                                                     \
    X(CONNECT_TIMEOUT, "connection-timeout", "")                                                   \
    X(READ_TIMEOUT, "connection-read-timeout", "")                                                 \
    X(WRITE_TIMEOUT, "connection-write-timeout", "")                                               \
    X(CONNECTION_LIMIT, "connection-limit-reached", "")                                            \
    X(TLS_PROTOCOL, "TLS-protocol-error", "")                                                      \
    X(TLS_CERTIFICATE, "TLS-certificate-error", "")                                                \
    X(TLS_ALERT, "TLS-alert-received", "(TLS-alert-received-payload)")                             \
    X(DENIED, "HTTP-request-denied", "")                                                           \
    X(LENGTH_REQUIRED, "HTTP-request-length-required", "")                                         \
    X(REQUEST_BODY_SIZE, "HTTP-request-body-size", "(option<u64>)")                                \
    X(METHOD_INVALID, "HTTP-request-method-invalid", "")                                           \
    X(URI_INVALID, "HTTP-request-URI-invalid", "")                                                 \
    X(URI_TOO_LONG, "HTTP-request-URI-too-long", "")                                               \
    X(REQUEST_HEADERS_SIZE, "HTTP-request-header-section-size", "(option<u32>)")                   \
    X(REQUEST_HEADER_SIZE, "HTTP-request-header-size", "(option<field-size-payload>)")             \
    X(REQUEST_TRAILERS_SIZE, "HTTP-request-trailer-section-size", "(option<u32>)")                 \
    X(REQUEST_TRAILER_SIZE, "HTTP-request-trailer-size", "(field-size-payload)")                   \
    X(INCOMPLETE, "HTTP-response-incomplete", "")                                                  \
    X(RESPONSE_HEADERS_SIZE, "HTTP-response-header-section-size", "(option<u32>)")                 \
    X(RESPONSE_HEADER_SIZE, "HTTP-response-header-size", "(field-size-payload)")                   \
    X(RESPONSE_BODY_SIZE, "HTTP-response-body-size", "(option<u64>)")                              \
    X(RESPONSE_TRAILERS_SIZE, "HTTP-response-trailer-section-size", "(option<u32>)")               \
    X(RESPONSE_TRAILER_SIZE, "HTTP-response-trailer-size", "(field-size-payload)")                 \
    X(TRANSFER_CODING, "HTTP-response-transfer-coding", "(option<string>)")                        \
    X(CONTENT_CODING, "HTTP-response-content-coding", "(option<string>)")                          \
    X(RESPONSE_TIMEOUT, "HTTP-response-timeout", "")                                               \
    X(UPGRADE_FAILED, "HTTP-upgrade-failed", "")                                                   \
    X(PROTOCOL, "HTTP-protocol-error", "")                                                         \
    X(LOOP, "loop-detected", "")                                                                   \
    X(CONFIGURATION, "configuration-error", "")                                                    \
    X(INTERNAL, "internal-error", "(option<string>)")

enum http_failure {
#define CONSTANT(constant, name, payload) HTTP_ERROR_##constant,
    HTTP_ERRORS(CONSTANT)
#undef CONSTANT
};

static inline const char *http_failure_name(enum http_failure failure)
{
#define NAME(constant, name, payload) name,
    static const char *const names[] = {HTTP_ERRORS(NAME)};
#undef NAME
    return names[failure];
}

#endif
