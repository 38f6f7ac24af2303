/* Optimisers drop names and custom sections, so only the code and the data are searched. */
#include "vm/symbols/variables/tracepoint_sites.h"

#include "probes/base/error.h"
#include "probes/base/text.h"
#include "vm/symbols/go/go_program.h"
#include "vm/symbols/go/initial_memory.h"

#include <stdlib.h>

#define SITE_PREFIX "tapvm_tracepoint:"
#define MAX_SITE_BYTES 4096

/* i64.const 0x746170766d7470 */
static const uint8_t MARK[] = {0x42, 0xf0, 0xe8, 0xb5, 0xb3, 0x87, 0xae, 0x98, 0x3a};

bool is_tracepoint_function(const struct wasm_module *module, uint32_t function)
{
    const struct wasm_function *body = &module->functions[function];
    return memmem(module->bytes.data + body->code_offset, body->end_offset - body->code_offset,
                  MARK, sizeof MARK) != NULL;
}

const char *tracepoint_type_name(enum tracepoint_type type)
{
    switch (type) {
    case TRACEPOINT_SIGNED:
        return "signed";
    case TRACEPOINT_UNSIGNED:
        return "unsigned";
    case TRACEPOINT_FLOAT:
        return "float";
    case TRACEPOINT_POINTER:
        return "pointer";
    case TRACEPOINT_STRING:
    case TRACEPOINT_TEXT:
        return "string";
    }
    return NULL;
}

/* The names are left in `text`, which ends with two NULs. False if it is no description. */
static bool parse(char *text, uint32_t argument, struct tracepoint_site *site)
{
    site->event = text + strlen(SITE_PREFIX);
    char *field = site->event + strlen(site->event) + 1;
    for (; *field; field += strlen(field) + 1) {
        enum tracepoint_type type = (enum tracepoint_type)field[0];
        if (site->value_count == TRACEPOINT_MAX_VALUES || !tracepoint_type_name(type) ||
            field[1] != ':')
            return false;
        site->values[site->value_count++] = (struct tracepoint_value){field + 2, type, argument};
        argument += type == TRACEPOINT_TEXT ? 2 : 1;
    }
    return field < text + MAX_SITE_BYTES && strchr(site->event, ':');
}

static bool make_printable(char **text)
{
    *text = text_printable(*text, strlen(*text));
    return *text != NULL;
}

static tapvm_error *visit_site(const struct initial_memory *memory, uint64_t address, bool is_go,
                               tracepoint_visitor *visit, void *context)
{
    char text[MAX_SITE_BYTES + 2] = "";
    initial_memory_read(memory, address, text, MAX_SITE_BYTES);
    struct tracepoint_site site = {.address = (uint32_t)address};
    /* Go passes the site as a string, which takes two words. */
    if (address > UINT32_MAX || !parse(text, is_go ? 2 : 1, &site))
        return NULL;
    bool is_whole = make_printable(&site.event);
    for (size_t i = 0; i < site.value_count; i++)
        is_whole &= make_printable(&site.values[i].name);
    tapvm_error *error = is_whole ? visit(context, &site) : error_out_of_memory();
    free(site.event);
    for (size_t i = 0; i < site.value_count; i++)
        free(site.values[i].name);
    return error;
}

tapvm_error *tracepoint_sites_visit(const struct wasm_module *module, tracepoint_visitor *visit,
                                    void *context)
{
    struct initial_memory memory;
    if (!initial_memory_index(&memory, module))
        return error_out_of_memory();
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < memory.count; i++) {
        const struct initial_segment *segment = &memory.segments[i];
        const uint8_t *start = segment->bytes.data, *end = start + segment->bytes.size;
        for (const uint8_t *at = start;
             !error && (at = memmem(at, (size_t)(end - at), SITE_PREFIX, strlen(SITE_PREFIX)));
             at++)
            error = visit_site(&memory, segment->address + (uint64_t)(at - start),
                               go_made_module(module), visit, context);
    }
    free(memory.segments);
    return error;
}
