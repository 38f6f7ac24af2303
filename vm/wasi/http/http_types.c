/* wasi:http/types: requests, responses, their bodies and their futures. */
#include "vm/wasi/http/fields_resource.h"
#include "vm/wasi/http/wasi_http.h"

/* The cases of `method` and of `scheme`. The one after them is `other`. */
static const char *const methods[] = {"GET",     "HEAD",    "POST",  "PUT",   "DELETE",
                                      "CONNECT", "OPTIONS", "TRACE", "PATCH", NULL};
static const char *const schemes[] = {"http", "https", NULL};

#define ALPHANUMERICS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

struct wit_value http_failure_value(enum http_failure failure)
{
    /* Each payload is an option or a record of two, and this reads as either, all `none`. */
    static const struct wit_value nones[2], payload = {.items = nones};
    return (struct wit_value){.tag = failure, .payload = &payload};
}

static struct wit_value failure_of(const struct http_message *message)
{
    return http_failure_value((enum http_failure)message->stream.error.code);
}

static tapvm_error *error_code(struct component_call *call, const struct wit_value *in)
{
    const struct stream_error *error = in[0].object;
    if (error->origin != STREAM_ERROR_HTTP)
        return call_return(call, WIT_NONE);
    return call_return(call, WIT_SOME(http_failure_value((enum http_failure)error->code)));
}

static void fields_drop(void *context, void *fields)
{
    (void)context;
    fields_release(fields);
}

static void options_drop(void *context, void *options)
{
    (void)context;
    free(options);
}

static tapvm_error *return_success(struct component_call *call, bool is_success)
{
    return call_return(call, is_success ? WIT_OK_EMPTY : WIT_ERR_EMPTY);
}

/* The heads of messages */

static struct wit_value case_of(const char *const *names, const struct wit_value *text)
{
    uint32_t tag = 0;
    while (names[tag] && strcmp(names[tag], text->text) != 0)
        tag++;
    return (struct wit_value){.tag = tag, .payload = text};
}

static struct wit_value text_of(const char *const *names, const struct wit_value *variant)
{
    return names[variant->tag] ? wit_string(names[variant->tag]) : *variant->payload;
}

static tapvm_error *return_optional(struct component_call *call, const char *text)
{
    return call_return(call, text ? WIT_SOME(wit_string(text)) : WIT_NONE);
}

static tapvm_error *get_method(struct component_call *call, const struct wit_value *in)
{
    struct wit_value text = wit_string(((struct http_message *)in[0].object)->method);
    return call_return(call, case_of(methods, &text));
}

static tapvm_error *get_scheme(struct component_call *call, const struct wit_value *in)
{
    const struct http_message *request = in[0].object;
    if (!request->scheme)
        return call_return(call, WIT_NONE);
    struct wit_value text = wit_string(request->scheme);
    return call_return(call, WIT_SOME(case_of(schemes, &text)));
}

static tapvm_error *get_authority(struct component_call *call, const struct wit_value *in)
{
    return return_optional(call, ((struct http_message *)in[0].object)->authority);
}

static tapvm_error *get_target(struct component_call *call, const struct wit_value *in)
{
    return return_optional(call, ((struct http_message *)in[0].object)->target);
}

static tapvm_error *get_status(struct component_call *call, const struct wit_value *in)
{
    return call_return(call, WIT_NUMBER(((struct http_message *)in[0].object)->status));
}

static tapvm_error *get_headers(struct component_call *call, const struct wit_value *in)
{
    return return_object(call, fields_retain(((struct http_message *)in[0].object)->headers));
}

/* A NULL `text` clears the part. */
static tapvm_error *set_part(struct component_call *call, char **part, const struct wit_value *text,
                             bool (*is_valid)(const char *text, size_t size))
{
    if (text && (text->size > MOST_TARGET_BYTES || !is_valid(text->text, text->size)))
        return return_success(call, false);
    char *copy = text ? strdup(text->text) : NULL;
    if (text && !copy)
        return guest_failure(ENOMEM);
    free(*part);
    *part = copy;
    return return_success(call, true);
}

static bool is_scheme(const char *text, size_t size)
{
    return size && strspn(text, ALPHANUMERICS "+-.") == size;
}

bool http_is_authority(const char *text, size_t size)
{
    return size && strspn(text, ALPHANUMERICS "-._~:[]") == size;
}

static bool is_target(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if ((unsigned char)text[i] <= ' ' || text[i] == '\x7f' || text[i] == '#')
            return false;
    return true;
}

static tapvm_error *set_method(struct component_call *call, const struct wit_value *in)
{
    struct http_message *request = in[0].object;
    struct wit_value text = text_of(methods, &in[1]);
    return set_part(call, &request->method, &text, http_is_token);
}

static tapvm_error *set_scheme(struct component_call *call, const struct wit_value *in)
{
    struct http_message *request = in[0].object;
    if (!in[1].tag)
        return set_part(call, &request->scheme, NULL, is_scheme);
    struct wit_value text = text_of(schemes, in[1].payload);
    return set_part(call, &request->scheme, &text, is_scheme);
}

static tapvm_error *set_authority(struct component_call *call, const struct wit_value *in)
{
    struct http_message *request = in[0].object;
    return set_part(call, &request->authority, in[1].tag ? in[1].payload : NULL, http_is_authority);
}

static tapvm_error *set_target(struct component_call *call, const struct wit_value *in)
{
    struct http_message *request = in[0].object;
    return set_part(call, &request->target, in[1].tag ? in[1].payload : NULL, is_target);
}

static tapvm_error *set_status(struct component_call *call, const struct wit_value *in)
{
    bool is_valid = in[1].number >= 100 && in[1].number <= 599;
    if (is_valid)
        ((struct http_message *)in[0].object)->status = (uint16_t)in[1].number;
    return return_success(call, is_valid);
}

/* `method` is NULL for a response. */
static tapvm_error *construct(struct component_call *call, struct http_fields *headers,
                              const char *method)
{
    /* Messages that shared one list would escape MOST_FIELD_LISTS. */
    if (headers->references > 1) {
        struct http_fields *copy = fields_copy(headers);
        fields_release(headers);
        if (!copy)
            return too_many_field_lists();
        headers = copy;
    }
    struct http_message *message = message_new(headers);
    if (!message || (method && !(message->method = strdup(method)))) {
        message_release(message);
        return guest_failure(ENOMEM);
    }
    message->status = method ? 0 : 200;
    if (!fields_content_length(headers, &message->declared_length))
        body_fail(message, HTTP_ERROR_PROTOCOL);
    return return_object(call, message);
}

static tapvm_error *construct_request(struct component_call *call, const struct wit_value *in)
{
    return construct(call, in[0].object, "GET");
}

static tapvm_error *construct_response(struct component_call *call, const struct wit_value *in)
{
    return construct(call, in[0].object, NULL);
}

static tapvm_error *set_response(struct component_call *call, const struct wit_value *in)
{
    (void)call;
    struct response_outparam *outparam = in[0].object;
    if (in[1].tag != WIT_OK_EMPTY.tag) {
        outparam->failure = http_failure_name((enum http_failure)in[1].payload->tag);
        return NULL;
    }
    outparam->response = in[1].payload->object;
    message_send(outparam->response);
    if (outparam->response->state == BODY_FINISHED)
        message_drive(outparam->response);
    return NULL;
}

/* Options */

static tapvm_error *construct_options(struct component_call *call, const struct wit_value *in)
{
    (void)in;
    return return_object(call, calloc(1, sizeof(struct request_options)));
}

/* Defines get_NAME and set_NAME. */
#define TIME_LIMIT(name)                                                                           \
    static tapvm_error *get_##name(struct component_call *call, const struct wit_value *in)        \
    {                                                                                              \
        struct time_limit limit = ((struct request_options *)in[0].object)->name;                  \
        return call_return(call, limit.is_set ? WIT_SOME(WIT_NUMBER(limit.ns)) : WIT_NONE);        \
    }                                                                                              \
    static tapvm_error *set_##name(struct component_call *call, const struct wit_value *in)        \
    {                                                                                              \
        ((struct request_options *)in[0].object)->name =                                           \
            (struct time_limit){.is_set = in[1].tag, .ns = in[1].tag ? in[1].payload->number : 0}; \
        return return_success(call, true);                                                         \
    }

TIME_LIMIT(connect)
TIME_LIMIT(first_byte)
TIME_LIMIT(between_bytes)

/* Bodies */

static bool take_once(bool *is_taken)
{
    bool was_taken = *is_taken;
    *is_taken = true;
    return !was_taken;
}

static tapvm_error *take_body(struct component_call *call, const struct wit_value *in)
{
    struct http_message *message = in[0].object;
    if (!take_once(&message->is_body_taken))
        return call_return(call, WIT_ERR_EMPTY);
    return call_return(call, WIT_OK(WIT_OBJECT(message_retain(message))));
}

static tapvm_error *take_input(struct component_call *call, const struct wit_value *in)
{
    struct http_message *message = in[0].object;
    if (!take_once(&message->is_stream_taken))
        return call_return(call, WIT_ERR_EMPTY);
    return call_return(call, WIT_OK(WIT_OBJECT(message_input_stream(message))));
}

static tapvm_error *take_output(struct component_call *call, const struct wit_value *in)
{
    struct http_message *message = in[0].object;
    if (!take_once(&message->is_stream_taken))
        return call_return(call, WIT_ERR_EMPTY);
    return call_return(call, WIT_OK(WIT_OBJECT(message_output_stream(message))));
}

static tapvm_error *finish_output(struct component_call *call, const struct wit_value *in)
{
    struct http_message *message = in[0].object;
    message->trailers = in[1].tag ? in[1].payload->object : NULL;
    body_finish(message);
    message_drive(message);
    bool has_failed = message->state == BODY_FAILED;
    struct wit_value failure = failure_of(message);
    message_release(message);
    return call_return(call, has_failed ? WIT_ERR(failure) : WIT_OK_EMPTY);
}

/* It will never be sent, so whoever writes its body must not wait for a reader. */
static void unsent_message_drop(void *context, void *message)
{
    (void)context;
    body_discard(message);
    message_release(message);
}

/* A body that was not finished must not pass for a whole one. */
static void outgoing_body_drop(void *context, void *message)
{
    (void)context;
    body_fail(message, HTTP_ERROR_INCOMPLETE);
    message_release(message);
}

/* Futures */

struct future {
    struct pollable pollable;
    struct http_message *message; /* NULL once the guest has had the outcome */
};

static void future_free(struct pollable *pollable)
{
    message_release(((struct future *)pollable)->message);
    free(pollable);
}

static bool has_body_ended(struct pollable *pollable, struct wait_set *set)
{
    (void)set;
    const struct http_message *message = ((struct future *)pollable)->message;
    return !message || message->state != BODY_OPEN;
}

static bool has_head_come(struct pollable *pollable, struct wait_set *set)
{
    return has_body_ended(pollable, set) || ((struct future *)pollable)->message->status;
}

static struct future *future_new(const struct pollable_class *class, struct http_message *message)
{
    struct future *future = malloc(sizeof *future);
    if (future)
        *future = (struct future){.pollable = {.class = class, .references = 1},
                                  .message = message_retain(message)};
    return future;
}

void *future_response_new(struct http_message *response)
{
    static const struct pollable_class class = {.is_ready = has_head_come, .free = future_free};
    return future_new(&class, response);
}

static tapvm_error *finish_input(struct component_call *call, const struct wit_value *in)
{
    static const struct pollable_class class = {.is_ready = has_body_ended, .free = future_free};
    struct future *future = future_new(&class, in[0].object);
    body_discard(in[0].object);
    message_release(in[0].object);
    return return_object(call, future);
}

static tapvm_error *get_outcome(struct component_call *call, const struct wit_value *in)
{
    struct future *future = in[0].object;
    const struct pollable_class *class = future->pollable.class;
    struct http_message *message = future->message;
    if (!message)
        return call_return(call, WIT_SOME(WIT_ERR_EMPTY));
    if (!class->is_ready(&future->pollable, NULL))
        message_drive(message);
    if (!class->is_ready(&future->pollable, NULL))
        return call_return(call, WIT_NONE);
    future->message = NULL;
    if (class->is_ready == has_head_come && message->status)
        return call_return(call, WIT_SOME(WIT_OK(WIT_OK(WIT_OBJECT(message)))));
    bool has_failed = message->state == BODY_FAILED;
    struct wit_value failure = failure_of(message);
    struct http_fields *trailers = has_failed ? NULL : message->trailers;
    if (trailers)
        fields_retain(trailers)->is_immutable = true;
    message_release(message);
    if (has_failed)
        return call_return(call, WIT_SOME(WIT_OK(WIT_ERR(failure))));
    return call_return(
        call, WIT_SOME(WIT_OK(WIT_OK(trailers ? WIT_SOME(WIT_OBJECT(trailers)) : WIT_NONE))));
}

#define ERROR_CASE(constant, name, payload) name payload ", "
#define CHANGES " -> result<_, header-error>"
#define ENTRIES "list<tuple<string, list<u8>>>"

/* clang-format off */
#define REQUEST_METHODS(resource)                                                                  \
    {"[method]" resource ".method", "-> method", get_method},                                      \
    {"[method]" resource ".path-with-query", "-> option<string>", get_target},                     \
    {"[method]" resource ".scheme", "-> option<scheme>", get_scheme},                              \
    {"[method]" resource ".authority", "-> option<string>", get_authority},                        \
    {"[method]" resource ".headers", "-> fields", get_headers}
#define LIMIT_METHODS(text, name)                                                                  \
    {"[method]request-options." text "-timeout", "-> option<u64>", get_##name},                    \
    {"[method]request-options.set-" text "-timeout", "option<u64> -> result", set_##name}

const struct host_interface wasi_http_types_interface = {
    .name = "wasi:http/types@0.2",
    .types =
        "variant method { get, head, post, put, delete, connect, options, trace, patch,"
        "    other(string) }"
        "variant scheme { HTTP, HTTPS, other(string) }"
        "variant error-code { " HTTP_ERRORS(ERROR_CASE) "}"
        "record DNS-error-payload { rcode: option<string>, info-code: option<u16> }"
        "record TLS-alert-received-payload { alert-id: option<u8>, alert-message: option<string> }"
        "record field-size-payload { field-name: option<string>, field-size: option<u32> }"
        "variant header-error { invalid-syntax, forbidden, immutable }"
        "type headers = fields; type trailers = fields; type io-error = error;",
    .resources = HOST_RESOURCES(
        {"fields", fields_drop}, {"request-options", options_drop}, {"response-outparam", NULL},
        {"incoming-request", pollable_drop}, {"outgoing-request", unsent_message_drop},
        {"incoming-response", pollable_drop}, {"outgoing-response", unsent_message_drop},
        {"incoming-body", pollable_drop}, {"outgoing-body", outgoing_body_drop},
        {"future-trailers", pollable_drop}, {"future-incoming-response", pollable_drop}),
    .methods = HOST_METHODS(
        {"http-error-code", "borrow<error> -> option<error-code>", error_code},

        {"[constructor]fields", "", fields_construct},
        {"[static]fields.from-list", ENTRIES " -> result<fields, header-error>", fields_from_list},
        {"[method]fields.get", "string -> list<list<u8>>", fields_get},
        {"[method]fields.has", "string -> bool", fields_has},
        {"[method]fields.set", "string, list<list<u8>>" CHANGES, fields_set},
        {"[method]fields.delete", "string" CHANGES, fields_remove},
        {"[method]fields.append", "string, list<u8>" CHANGES, fields_add},
        {"[method]fields.entries", "-> " ENTRIES, fields_entries},
        {"[method]fields.clone", "-> fields", fields_clone},

        REQUEST_METHODS("incoming-request"),
        {"[method]incoming-request.consume", "-> result<incoming-body>", take_body},

        {"[constructor]outgoing-request", "fields", construct_request},
        REQUEST_METHODS("outgoing-request"),
        {"[method]outgoing-request.set-method", "method -> result", set_method},
        {"[method]outgoing-request.set-path-with-query", "option<string> -> result", set_target},
        {"[method]outgoing-request.set-scheme", "option<scheme> -> result", set_scheme},
        {"[method]outgoing-request.set-authority", "option<string> -> result", set_authority},
        {"[method]outgoing-request.body", "-> result<outgoing-body>", take_body},

        {"[constructor]request-options", "", construct_options},
        LIMIT_METHODS("connect", connect),
        LIMIT_METHODS("first-byte", first_byte),
        LIMIT_METHODS("between-bytes", between_bytes),

        {"[static]response-outparam.set",
         "response-outparam, result<outgoing-response, error-code>", set_response},

        {"[method]incoming-response.status", "-> u16", get_status},
        {"[method]incoming-response.headers", "-> fields", get_headers},
        {"[method]incoming-response.consume", "-> result<incoming-body>", take_body},

        {"[constructor]outgoing-response", "fields", construct_response},
        {"[method]outgoing-response.status-code", "-> u16", get_status},
        {"[method]outgoing-response.set-status-code", "u16 -> result", set_status},
        {"[method]outgoing-response.headers", "-> fields", get_headers},
        {"[method]outgoing-response.body", "-> result<outgoing-body>", take_body},

        {"[method]incoming-body.stream", "-> result<input-stream>", take_input},
        {"[static]incoming-body.finish", "incoming-body -> future-trailers", finish_input},
        {"[method]outgoing-body.write", "-> result<output-stream>", take_output},
        {"[static]outgoing-body.finish", "outgoing-body, option<fields> -> result<_, error-code>",
         finish_output},

        {"[method]future-trailers.subscribe", "-> pollable", pollable_subscribe},
        {"[method]future-trailers.get", "-> option<result<result<option<fields>, error-code>>>",
         get_outcome},
        {"[method]future-incoming-response.subscribe", "-> pollable", pollable_subscribe},
        {"[method]future-incoming-response.get",
         "-> option<result<result<incoming-response, error-code>>>", get_outcome}),
};
/* clang-format on */
