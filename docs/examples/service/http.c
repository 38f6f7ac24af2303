/* Parses HTTP requests, routes them and formats the responses. */
#include "http.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

struct request {
    const char *method;
    char *target;
    bool keep_alive;
    bool has_body;
};

/* The size of the request line and headers, with the empty line after them; 0 until that came. */
static size_t find_head(const char *input, size_t size)
{
    for (size_t i = 1; i < size; i++) {
        if (input[i] == '\n' &&
            (input[i - 1] == '\n' || (i > 1 && input[i - 1] == '\r' && input[i - 2] == '\n')))
            return i + 1;
    }
    return 0;
}

static void parse_header(char *line, struct request *request)
{
    char *value = strchr(line, ':');
    if (!value)
        return;
    *value++ = '\0';
    value += strspn(value, " \t");
    if (strcasecmp(line, "Connection") == 0 && strncasecmp(value, "close", 5) == 0)
        request->keep_alive = false;
    if (strcasecmp(line, "Transfer-Encoding") == 0 ||
        (strcasecmp(line, "Content-Length") == 0 && strcmp(value, "0") != 0))
        request->has_body = true;
}

static __attribute__((noinline)) bool parse_request(char *head, struct request *request)
{
    char *lines, *words;
    char *line = strtok_r(head, "\r\n", &lines);
    if (!line)
        return false;
    request->method = strtok_r(line, " ", &words);
    request->target = strtok_r(NULL, " ", &words);
    const char *version = strtok_r(NULL, " ", &words);
    if (!version || strncmp(version, "HTTP/1.", 7) != 0)
        return false;
    request->keep_alive = strcmp(version, "HTTP/1.0") != 0;
    while ((line = strtok_r(NULL, "\r\n", &lines)))
        parse_header(line, request);
    return true;
}

static void respond(struct exchange *exchange, const char *status, const char *json)
{
    exchange->output_size = (size_t)snprintf(
        exchange->output, sizeof exchange->output,
        "HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n%s\r\n%s", status,
        strlen(json), exchange->is_last ? "Connection: close\r\n" : "", json);
}

static void refuse(struct exchange *exchange, const char *status, const char *reason)
{
    char json[128];
    snprintf(json, sizeof json, "{\"error\":\"%s\"}\n", reason);
    respond(exchange, status, json);
}

static void route(struct exchange *exchange, char *path)
{
    static char json[REPORT_MAX_BYTES];
    char *query = path + strcspn(path, "?");
    if (*query)
        *query++ = '\0';
    if (strcmp(path, "/") != 0) {
        refuse(exchange, "404 Not Found", "try /?seed=1&orders=1000&top=5");
        return;
    }
    const char *problem = build_report(query, json);
    if (problem)
        refuse(exchange, "400 Bad Request", problem);
    else
        respond(exchange, "200 OK", json);
}

bool handle_request(struct exchange *exchange)
{
    size_t size = find_head(exchange->input, exchange->input_size);
    if (!size && exchange->input_size < sizeof exchange->input)
        return false;

    /* After a request that is not understood, there is no telling where the next one starts. */
    exchange->is_last = true;
    if (!size) {
        refuse(exchange, "431 Request Header Fields Too Large", "the limit is 8192 bytes");
        return true;
    }
    exchange->input[size - 1] = '\0';
    struct request request = {0};
    if (!parse_request(exchange->input, &request)) {
        refuse(exchange, "400 Bad Request", "not an HTTP/1 request");
    } else if (strcmp(request.method, "GET") != 0 || request.has_body) {
        refuse(exchange, "501 Not Implemented", "only GET is served, and without a body");
    } else {
        exchange->is_last = !request.keep_alive;
        route(exchange, request.target);
    }
    exchange->input_size -= size;
    memmove(exchange->input, exchange->input + size, exchange->input_size);
    return true;
}
