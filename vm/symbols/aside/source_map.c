/* Decodes a source map, finds where its offsets lie in a module, and answers from it. */
#include "vm/symbols/aside/source_map.h"

#include <ctype.h>
#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <sys/param.h>

#include "probes/base/array.h"
#include "probes/base/error.h"
#include "probes/base/text.h"
#include "vm/module/instruction.h"

#define MAX_MAP_BYTES (128 << 20)
#define MAX_JSON_VALUES 1000000
#define MAX_MAPPINGS 10000000
#define MAX_PATHS_BYTES (16 << 20)

/* Tools that rewrite code leave a few mappings astray. In another build about half are. */
#define MAPPINGS_PER_STRAY 50
/* The search for code that has moved: how far it looks, and what it takes as proof. */
#define MAX_SHIFT_BYTES (1 << 20)
#define FEWEST_SAMPLES 16
#define MOST_SAMPLES 200

#define NO_SOURCE UINT32_MAX

struct mapping {
    uint32_t offset, source, line, column;
};

struct source_map {
    ARRAY(char *) sources;          /* NULL for one that has no name */
    ARRAY(struct mapping) mappings; /* in order of offset */
};

#define damaged(...) tapvm_error_new(TAPVM_ERROR_MALFORMED, __VA_ARGS__)

/* A byte order mark may come first, and so may a line that keeps browsers from running the map. */
static struct wasm_bytes json_part(struct wasm_bytes bytes)
{
    const uint8_t *at = bytes.data, *end = at + bytes.size;
    if (end - at >= 3 && memcmp(at, "\xef\xbb\xbf", 3) == 0)
        at += 3;
    if (end - at >= 3 && memcmp(at, ")]}", 3) == 0)
        while (at < end && *at != '\n')
            at++;
    while (at < end && isspace(*at))
        at++;
    return (struct wasm_bytes){at, (uint32_t)(end - at)};
}

bool looks_like_source_map(struct wasm_bytes bytes)
{
    struct wasm_bytes json = json_part(bytes);
    return json.size > 0 && json.data[0] == '{';
}

/* Two bytes of JSON can make the parser take a hundred. */
static size_t count_values(struct wasm_bytes json)
{
    size_t count = 0;
    bool is_quoted = false;
    for (size_t i = 0; i < json.size; i++) {
        uint8_t byte = json.data[i];
        i += byte == '\\';
        is_quoted ^= byte == '"';
        count += !is_quoted && (byte == ',' || byte == '[' || byte == '{');
    }
    return count;
}

static tapvm_error *read_sources(struct source_map *map, const json_t *json)
{
    const json_t *list = json_object_get(json, "sources");
    if (!json_is_array(list))
        return damaged("the source map has no list of 'sources'");
    const char *root = json_string_value(json_object_get(json, "sourceRoot"));
    size_t total_bytes = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = json_string_value(json_array_get(list, i));
        char *printable = NULL;
        if (name && *name) {
            const char *prefix = root && *name != '/' && !strstr(name, "://") ? root : "";
            size_t prefix_size = strnlen(prefix, PATH_MAX);
            char path[PATH_MAX];
            int size = snprintf(path, sizeof path, "%.*s%s%s", (int)prefix_size, prefix,
                                prefix_size && prefix[prefix_size - 1] != '/' ? "/" : "", name);
            total_bytes += (size_t)size;
            if (size >= PATH_MAX || total_bytes > MAX_PATHS_BYTES)
                return damaged("the source map has a path of over %d bytes, or over %d MiB of them",
                               PATH_MAX - 1, MAX_PATHS_BYTES >> 20);
            printable = text_printable(path, (size_t)size);
            if (!printable)
                return error_out_of_memory();
        }
        if (!ARRAY_PUSH(&map->sources, printable)) {
            free(printable);
            return error_out_of_memory();
        }
    }
    return NULL;
}

/* Base64 digits of five bits each, the lowest first. The number's own lowest bit is its sign. */
static bool add_next_number(const char **at, int64_t *sum)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    int64_t value = 0;
    for (unsigned shift = 0; shift <= 30; shift += 5) {
        const char *digit = memchr(digits, **at, sizeof digits - 1);
        if (!digit)
            return false;
        ++*at;
        value |= ((digit - digits) & 31) << shift;
        if (digit - digits < 32) {
            *sum += value & 1 ? -(value >> 1) : value >> 1;
            /* Tools that count lines and columns from 1 write their own 0 as -1. */
            return *sum >= -1 && *sum < INT32_MAX;
        }
    }
    return false;
}

static int compare_offsets(const void *first, const void *second)
{
    return ASCENDING(((const struct mapping *)first)->offset,
                     ((const struct mapping *)second)->offset);
}

static tapvm_error *read_mappings(struct source_map *map, const char *at)
{
    enum {
        OFFSET,
        SOURCE,
        LINE,
        COLUMN,
        NAME,
        FIELD_COUNT
    };
    int64_t fields[FIELD_COUNT] = {0};
    bool is_sorted = true;
    for (; *at && *at != ';'; at += *at == ',') {
        int64_t previous = fields[OFFSET];
        size_t count = 0;
        bool is_good = true;
        for (; is_good && *at && *at != ',' && *at != ';'; count++)
            is_good = count < FIELD_COUNT && add_next_number(&at, &fields[count]);
        bool has_source = count > COLUMN;
        if (!is_good || fields[OFFSET] < 0 ||
            (has_source ? (uint64_t)fields[SOURCE] >= map->sources.count : count != 1))
            return damaged("mapping %zu of the source map is damaged", map->mappings.count);
        if (map->mappings.count == MAX_MAPPINGS)
            return damaged("the source map has over %d mappings", MAX_MAPPINGS);
        struct mapping mapping = {(uint32_t)fields[OFFSET],
                                  has_source ? (uint32_t)fields[SOURCE] : NO_SOURCE,
                                  (uint32_t)(fields[LINE] + 1), (uint32_t)(fields[COLUMN] + 1)};
        if (!ARRAY_PUSH(&map->mappings, mapping))
            return error_out_of_memory();
        is_sorted &= previous <= fields[OFFSET];
    }
    if (at[strspn(at, ";")])
        return damaged("the source map has several lines, as one for JavaScript has");
    if (!is_sorted)
        ARRAY_SORT(&map->mappings, compare_offsets);
    return map->mappings.count ? NULL : damaged("the source map has no mappings");
}

static tapvm_error *read_map(struct source_map *map, const json_t *json)
{
    if (json_number_value(json_object_get(json, "version")) != 3)
        return damaged("it is JSON, but no source map of version 3");
    const char *mappings = json_string_value(json_object_get(json, "mappings"));
    if (!mappings)
        return damaged("the source map has no string of 'mappings'");
    tapvm_error *error = read_sources(map, json);
    return error ? error : read_mappings(map, mappings);
}

tapvm_error *source_map_parse(struct wasm_bytes bytes, struct source_map **map)
{
    *map = NULL;
    struct wasm_bytes text = json_part(bytes);
    if (bytes.size > MAX_MAP_BYTES || count_values(text) > MAX_JSON_VALUES)
        return damaged("the source map has over %d MiB, or over %d JSON values",
                       MAX_MAP_BYTES >> 20, MAX_JSON_VALUES);
    json_error_t fault;
    json_t *json = json_loadb((const char *)text.data, text.size, JSON_ALLOW_NUL, &fault);
    if (!json)
        return damaged("the source map is no valid JSON at line %d, column %d", fault.line,
                       fault.column);
    struct source_map *made = calloc(1, sizeof(*made));
    tapvm_error *error = made ? read_map(made, json) : error_out_of_memory();
    json_decref(json);
    if (error)
        source_map_free(made);
    else
        *map = made;
    return error;
}

void source_map_free(struct source_map *map)
{
    if (!map)
        return;
    for (size_t i = 0; i < map->sources.count; i++)
        free(map->sources.items[i]);
    free((void *)map->sources.items);
    free(map->mappings.items);
    free(map);
}

struct placed_map {
    const struct source_map *map;
    const struct wasm_module *module;
    int64_t shift; /* from the map's offsets to the module's */
};

/* Where the size of its body stands. */
static uint32_t function_start(const struct wasm_module *module, uint32_t function)
{
    return function > module->imported[WASM_FUNCTION] ? module->functions[function - 1].end_offset
                                                      : module->code_section;
}

/* A bit for each offset at which a mapping may stand. NULL without memory. */
static uint8_t *mark_places(const struct wasm_module *module)
{
    uint8_t *places = calloc(module->bytes.size / NBBY + 1, 1);
    for (uint32_t i = module->imported[WASM_FUNCTION]; places && i < module->function_count; i++) {
        const struct wasm_function *body = &module->functions[i];
        for (uint32_t offset = function_start(module, i); offset < body->code_offset; offset++)
            setbit(places, offset);
        struct wasm_instruction instruction = {.next_offset = body->code_offset};
        while (instruction.next_offset < body->end_offset) {
            setbit(places, instruction.next_offset);
            wasm_decode(module, instruction.next_offset, &instruction);
        }
        setbit(places, body->end_offset);
    }
    return places;
}

/* Tries `count` of the mappings, spread evenly. */
static bool fits(const struct placed_map *placed, const uint8_t *places, size_t count)
{
    size_t strays = 0;
    for (size_t i = 0; i < count && strays <= count / MAPPINGS_PER_STRAY; i++) {
        size_t index = i * placed->map->mappings.count / count;
        uint64_t offset = (uint64_t)(placed->map->mappings.items[index].offset + placed->shift);
        strays += offset > placed->module->bytes.size || isclr(places, offset);
    }
    return strays <= count / MAPPINGS_PER_STRAY;
}

/* Stripping drops or re-encodes what precedes the code. Only one distance may fit. */
static bool find_shift(struct placed_map *placed, const uint8_t *places)
{
    size_t count = placed->map->mappings.count;
    if (fits(placed, places, count))
        return true;
    size_t found = 0;
    struct placed_map tried = *placed;
    for (tried.shift = -MAX_SHIFT_BYTES;
         count >= FEWEST_SAMPLES && tried.shift <= MAX_SHIFT_BYTES && found < 2; tried.shift++) {
        if (fits(&tried, places, MIN(count, MOST_SAMPLES))) {
            placed->shift = tried.shift;
            found++;
        }
    }
    return found == 1 && fits(placed, places, count);
}

/* A mapping holds up to the next one, but not past its function. */
static tapvm_source locate(void *tables, uint32_t function, uint32_t offset)
{
    const struct placed_map *placed = tables;
    const struct mapping *mappings = placed->map->mappings.items;
    size_t count = placed->map->mappings.count;
    int64_t start = function_start(placed->module, function) - placed->shift;
    int64_t end = placed->module->functions[function].end_offset - placed->shift;
    size_t index = PARTITION_POINT(i, count, mappings[i].offset <= start);
    if (offset == TAPVM_WHOLE_FUNCTION) {
        while (index < count && mappings[index].offset < end && mappings[index].source == NO_SOURCE)
            index++;
    } else {
        int64_t wanted = offset - placed->shift;
        index = wanted < end ? PARTITION_POINT(i, count, mappings[i].offset <= wanted) - 1 : count;
    }
    if (index >= count || mappings[index].offset < start || mappings[index].offset >= end ||
        mappings[index].source == NO_SOURCE)
        return (tapvm_source){0};
    const char *file = placed->map->sources.items[mappings[index].source];
    uint32_t line = file ? mappings[index].line : 0;
    return (tapvm_source){file, line, line ? mappings[index].column : 0};
}

static const struct source_provider provider = {.close = free, .locate = locate};

tapvm_error *source_map_apply(const struct source_map *map, const struct wasm_module *module)
{
    struct placed_map placed = {map, module, 0};
    uint8_t *places = mark_places(module);
    if (!places)
        return error_out_of_memory();
    bool is_placed = find_shift(&placed, places);
    free(places);
    if (!is_placed)
        return tapvm_error_new(TAPVM_ERROR_INVALID,
                               "its offsets do not fall on the module's instructions");
    struct placed_map *kept = malloc(sizeof(*kept));
    if (kept)
        *kept = placed;
    return kept && wasm_add_provider(module, &provider, kept) ? NULL : error_out_of_memory();
}
