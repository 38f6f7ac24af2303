/* Finds the reports in a file, and reads their members. */
#include "probes/report/saved_reports.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "probes/base/array.h"
#include "probes/base/error.h"

#define MAX_FILE_BYTES (256 << 20)
#define CHUNK_BYTES (64 << 10)

#define malformed(...) tapvm_error_new(TAPVM_ERROR_MALFORMED, __VA_ARGS__)

typedef ARRAY(char) byte_array;

static tapvm_error *read_file(const char *path, byte_array *bytes)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    if (!file)
        return error_from_errno("cannot open it");
    tapvm_error *error = NULL;
    while (!error && !feof(file)) {
        if (!ARRAY_RESERVE(bytes, bytes->count + CHUNK_BYTES + 1)) {
            error = error_out_of_memory();
            break;
        }
        bytes->count += fread(bytes->items + bytes->count, 1, CHUNK_BYTES, file);
        bytes->items[bytes->count] = '\0';
        if (ferror(file))
            error = error_from_errno("cannot read it");
        else if (bytes->count > MAX_FILE_BYTES)
            error = tapvm_error_new(TAPVM_ERROR_LIMIT, "it is larger than %d MiB",
                                    MAX_FILE_BYTES >> 20);
    }
    if (file != stdin)
        fclose(file);
    return error;
}

static size_t line_at(const char *start, const char *at)
{
    size_t line = 1;
    for (; start < at; start++)
        line += *start == '\n';
    return line;
}

/* Files that were joined may each have had a byte order mark. */
static const char *skip_blanks(const char *text)
{
    static const char mark[] = "\xef\xbb\xbf";
    while (text += strspn(text, " \t\r\n"), strncmp(text, mark, strlen(mark)) == 0)
        text += strlen(mark);
    return text;
}

static tapvm_error *visit_reports(const char *start, const char *end, const char *not_a_report,
                                  saved_report_visitor *visit, void *data)
{
    if (strncmp(start, "\xff\xfe", 2) == 0 || strncmp(start, "\xfe\xff", 2) == 0)
        return malformed("it is in UTF-16; convert it to UTF-8");
    const char *at = skip_blanks(start);
    if (at == end)
        return malformed("it is empty");
    while (at < end) {
        json_error_t outcome;
        json_t *report = json_loadb(at, (size_t)(end - at), JSON_DISABLE_EOF_CHECK, &outcome);
        tapvm_error *error;
        if (report)
            error = visit(data, report);
        else if (*at != '{')
            error = malformed("%s", not_a_report);
        else
            error = malformed("this report is damaged or cut short: %s", outcome.text);
        json_decref(report);
        if (error)
            return error_prefix(error, "line %zu", line_at(start, at));
        at = skip_blanks(at + outcome.position);
    }
    return NULL;
}

const char *saved_reports_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

tapvm_error *saved_reports_read(const char *path, const char *not_a_report,
                                saved_report_visitor *visit, void *data)
{
    byte_array bytes = {0};
    tapvm_error *error = read_file(path, &bytes);
    if (!error && bytes.items)
        error = visit_reports(bytes.items, bytes.items + bytes.count, not_a_report, visit, data);
    free(bytes.items);
    return error ? error_prefix(error, "%s", saved_reports_name(path)) : NULL;
}

const char *saved_text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

int64_t saved_count_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    double real = json_real_value(value);
    if (json_is_real(value) && real >= 0 && real < 0x1p63 && real == floor(real))
        return (int64_t)real;
    return json_is_integer(value) && json_integer_value(value) >= 0 ? json_integer_value(value)
                                                                    : -1;
}
