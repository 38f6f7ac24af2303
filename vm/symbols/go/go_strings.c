#include "vm/symbols/go/go_strings.h"

#include <stdlib.h>

#include "probes/base/text.h"

#define ELLIPSIS "..."
#define MAX_TEXT_BYTES (256U << 20)

static bool append(struct go_strings *strings, const char *bytes, size_t size)
{
    size_t end = strings->texts.count + size;
    if (end > MAX_TEXT_BYTES || !ARRAY_RESERVE(&strings->texts, end + 1))
        return false;
    memcpy(strings->texts.items + strings->texts.count, bytes, size);
    strings->texts.count = end;
    return true;
}

static bool append_printable(struct go_strings *strings, const char *bytes, size_t size)
{
    bool is_cut = size > GO_MAX_STRING_BYTES;
    char *text = text_printable(bytes, is_cut ? GO_MAX_STRING_BYTES : size);
    bool is_added = text && append(strings, text, strlen(text)) &&
                    (!is_cut || append(strings, ELLIPSIS, strlen(ELLIPSIS)));
    free(text);
    return is_added;
}

/* Go's tracebacks leave out all between the first bracket and the last, which is type arguments. */
static bool append_function(struct go_strings *strings, const char *name)
{
    const char *open = strchr(name, '['), *close = strrchr(name, ']');
    if (!open || !close || close < open)
        return append_printable(strings, name, strlen(name));
    return append_printable(strings, name, (size_t)(open + 1 - name)) &&
           append(strings, ELLIPSIS, strlen(ELLIPSIS)) &&
           append_printable(strings, close, strlen(close));
}

bool go_strings_read(struct go_strings *strings, struct wasm_bytes table, bool are_functions)
{
    for (uint32_t offset = 0; offset < table.size;) {
        const char *raw = (const char *)table.data + offset;
        size_t size = strlen(raw);
        struct go_string string = {offset, (uint32_t)strings->texts.count};
        offset += (uint32_t)size + 1;
        if (!size)
            continue;
        if (strings->index.count == GO_MAX_STRINGS || !ARRAY_PUSH(&strings->index, string) ||
            !(are_functions ? append_function(strings, raw)
                            : append_printable(strings, raw, size)) ||
            !append(strings, "", 1))
            return false;
    }
    return true;
}

void go_strings_free(struct go_strings *strings)
{
    free(strings->index.items);
    free(strings->texts.items);
}

static int by_offset(const void *key, const void *item)
{
    uint32_t wanted = *(const uint32_t *)key, offset = ((const struct go_string *)item)->offset;
    return (wanted > offset) - (wanted < offset);
}

const char *go_string_at(const struct go_strings *strings, uint32_t offset)
{
    if (!strings->index.count)
        return NULL;
    const struct go_string *string =
        bsearch(&offset, strings->index.items, strings->index.count, sizeof(*string), by_offset);
    return string ? strings->texts.items + string->text : NULL;
}
