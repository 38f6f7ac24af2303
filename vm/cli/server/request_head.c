/* https://www.rfc-editor.org/rfc/rfc9112#section-3.2 */
#include "vm/cli/server/request_head.h"

#include "vm/wasi/http/wasi_http.h"

#include <stdio.h>
#include <strings.h>

/* A guest's strings are UTF-8, so other bytes than ASCII's are percent-encoded. */
static char *copy_path(const char *path)
{
    char *copy = malloc(3 * strlen(path) + sizeof "/"), *end = copy;
    if (!copy)
        return NULL;
    if (*path != '/' && *path != '*')
        *end++ = '/';
    for (const unsigned char *c = (const unsigned char *)path; *c; c++)
        if (*c > ' ' && *c < 0x7f)
            *end++ = (char)*c;
        else
            end += snprintf(end, sizeof "%FF", "%%%02X", *c);
    *end = '\0';
    return copy;
}

unsigned request_read_target(struct http_message *request, const char *target)
{
    if (strlen(target) > MOST_HEAD_BYTES)
        return MHD_HTTP_URI_TOO_LONG;
    if (strncasecmp(target, "http://", strlen("http://")) == 0) {
        const char *authority = target + strlen("http://");
        target = authority + strcspn(authority, "/?");
        request->authority = strndup(authority, (size_t)(target - authority));
    } else if (*target != '/' && strcmp(target, "*") != 0) {
        return MHD_HTTP_BAD_REQUEST;
    }
    request->target = copy_path(target);
    return request->target ? 0 : MHD_HTTP_SERVICE_UNAVAILABLE;
}

struct reading {
    struct http_fields *fields;
    size_t bytes, count;
    const char *host, *coding;
    unsigned refusal;
};

static void note_once(struct reading *reading, const char **noted, const char *value)
{
    if (*noted)
        reading->refusal = MHD_HTTP_BAD_REQUEST;
    *noted = value;
}

static enum MHD_Result read_field(void *data, enum MHD_ValueKind kind, const char *name,
                                  size_t name_size, const char *value, size_t value_size)
{
    (void)kind;
    struct reading *reading = data;
    reading->bytes += name_size + value_size + strlen(": \r\n");
    while (value_size && (value[value_size - 1] == ' ' || value[value_size - 1] == '\t'))
        value_size--;
    if (!http_is_token(name, name_size) || !http_is_field_value(value, value_size))
        reading->refusal = MHD_HTTP_BAD_REQUEST;
    else if (reading->bytes > MOST_HEAD_BYTES || ++reading->count > MOST_HEADERS ||
             !fields_receive(reading->fields, name, name_size, value, value_size))
        reading->refusal = MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE;
    else if (strcasecmp(name, "host") == 0)
        note_once(reading, &reading->host, value);
    else if (strcasecmp(name, "transfer-encoding") == 0)
        note_once(reading, &reading->coding, value);
    return reading->refusal ? MHD_NO : MHD_YES;
}

/* A proxy in front might end the body elsewhere, if there were two ways to tell where. */
static unsigned check_framing(const struct reading *reading)
{
    uint64_t length;
    if (!fields_content_length(reading->fields, &length) ||
        (reading->coding && length != UNKNOWN_LENGTH))
        return MHD_HTTP_BAD_REQUEST;
    return reading->coding && strcasecmp(reading->coding, "chunked") != 0 ? MHD_HTTP_NOT_IMPLEMENTED
                                                                          : 0;
}

unsigned request_read_head(struct http_message *request, struct MHD_Connection *connection,
                           const char *method, const char *version, const char *own_authority)
{
    struct reading reading = {.fields = request->headers,
                              .bytes = strlen(method) + strlen(request->target)};
    mhd.get_connection_values_n(connection, MHD_HEADER_KIND, read_field, &reading);
    unsigned refusal = reading.refusal ?: check_framing(&reading);
    if (refusal)
        return refusal;
    if (!http_is_token(method, strlen(method)) ||
        (!reading.host && strcmp(version, MHD_HTTP_VERSION_1_0) != 0))
        return MHD_HTTP_BAD_REQUEST;
    const char *host = reading.host && *reading.host ? reading.host : own_authority;
    request->authority = request->authority ?: strndup(host, strcspn(host, " \t"));
    request->method = strdup(method);
    request->scheme = strdup("http");
    if (!request->authority || !request->method || !request->scheme)
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    return http_is_authority(request->authority, strlen(request->authority)) ? 0
                                                                             : MHD_HTTP_BAD_REQUEST;
}

unsigned request_read_trailers(struct http_message *request, struct MHD_Connection *connection)
{
    if (mhd.get_connection_values_n(connection, MHD_FOOTER_KIND, NULL, NULL) <= 0)
        return 0;
    struct reading reading = {.fields = request->trailers = fields_new(request->headers->guest)};
    if (!reading.fields)
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    mhd.get_connection_values_n(connection, MHD_FOOTER_KIND, read_field, &reading);
    return reading.refusal;
}
