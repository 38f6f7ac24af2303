/* The headers or the trailers of one message, in their order. Only the guest's thread uses them. */
#ifndef VM_WASI_HTTP_HTTP_FIELDS_H
#define VM_WASI_HTTP_HTTP_FIELDS_H

#include "vm/wasi/preview2/wasi_guest.h"

/* Of one list. Each field counts as its name, its value and four bytes, as on the wire. */
#define MOST_FIELD_BYTES (32 << 10)
#define MOST_FIELDS 256
/* That one guest holds. Each message has its own, so this limits the messages too. */
#define MOST_FIELD_LISTS 1024

#define UNKNOWN_LENGTH UINT64_MAX

struct http_fields {
    struct wasi_guest *guest;
    uint32_t references, count;
    bool is_immutable;
    ARRAY(char) text; /* names and values in turn, each with a NUL */
};

struct http_field {
    const char *name, *value;
};

/* Both are NULL without memory, or past the guest's limit. A copy is mutable. */
struct http_fields *fields_new(struct wasi_guest *guest);
struct http_fields *fields_copy(const struct http_fields *fields);
struct http_fields *fields_retain(struct http_fields *fields);
/* Accepts NULL. */
void fields_release(struct http_fields *fields);

bool http_is_token(const char *text, size_t size);
bool http_is_field_value(const char *text, size_t size);
/* Such a field is about one connection, so it is the host's alone. */
bool http_is_forbidden(const char *name, size_t size);

/* Both are false past the limits, or without memory. The first takes only what is valid. */
bool fields_append(struct http_fields *fields, const char *name, size_t name_size,
                   const char *value, size_t value_size);
/* For a peer's field. It leaves out a forbidden one, and puts the name in lower case. */
bool fields_receive(struct http_fields *fields, const char *name, size_t name_size,
                    const char *value, size_t value_size);
void fields_delete(struct http_fields *fields, const char *name);

/* `*field` starts zeroed. False past the last. */
bool fields_next(const struct http_fields *fields, struct http_field *field);

/* False if Content-Length is no number, or is there twice. Without one it gives UNKNOWN_LENGTH. */
bool fields_content_length(const struct http_fields *fields, uint64_t *length);

#endif
