/* Finds a running function among the known ones, or adds it to the unit of its chunk. */
#include "functions.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* A script may load new strings for ever. Those past this share one unit, which has no file. */
#define MOST_CHUNKS 1024
#define OTHER_CHUNKS "(other)"
#define C_CHUNK "[C]"

/* A chunk that outgrows this room goes on in another unit of the same name. */
#define FUNCTIONS_PER_UNIT 512
#define COUNTERS_PER_UNIT 16384

#define BUCKET_COUNT 16384

struct chunk {
    char *name; /* as Lua has it */
    char *file;
    struct chunk *older;
    tapvm_unit *unit;
    tapvm_counters *counters;
    uint32_t counter_count, used_counters;
    struct function *functions[FUNCTIONS_PER_UNIT];
};

const tapvm_opcode line_opcode = {.name = "line", .immediates = "", .inputs = "", .results = ""};

/* Only Lua's thread changes these, and only it reads the table. */
static struct chunk *newest_chunk;
static size_t chunk_count;
static struct function *buckets[BUCKET_COUNT];

static const struct function *function_of(void *unit, uint32_t index)
{
    return ((const struct chunk *)unit)->functions[index];
}

void describe_function(void *unit, uint32_t index, unsigned wanted, tapvm_function_info *info)
{
    const struct function *function = function_of(unit, index);
    info->has_body = !function->identity.c_function;
    info->language = info->has_body ? "Lua" : "C";
    if (wanted & TAPVM_WANT_NAME)
        info->name = strdup(function->name);
}

tapvm_error *visit_lines(void *unit, uint32_t index, tapvm_code_visitor *visit, void *data)
{
    const struct function *function = function_of(unit, index);
    bool goes_on = visit(data, NULL, function->first_counter);
    for (uint32_t i = 0; goes_on && i < function->line_count; i++) {
        tapvm_instruction line = {.opcode = &line_opcode,
                                  .offset = (uint32_t)function->identity.first_line + i};
        if (function->has_code[i])
            goes_on = visit(data, &line, function->first_counter + 1 + i);
    }
    return NULL;
}

tapvm_source locate_line(void *unit, uint32_t index, uint32_t offset)
{
    if (offset == TAPVM_WHOLE_FUNCTION)
        offset = (uint32_t)MAX(function_of(unit, index)->identity.first_line, 1);
    const char *file = ((const struct chunk *)unit)->file;
    return file && offset ? (tapvm_source){.file = file, .line = offset} : (tapvm_source){0};
}

tapvm_source locate_last_line(void *unit, uint32_t index, uint32_t offset)
{
    int last_line = function_of(unit, index)->identity.last_line;
    return locate_line(unit, index, offset == TAPVM_WHOLE_FUNCTION ? (uint32_t)last_line : offset);
}

tapvm_unit *first_unit(void)
{
    tapvm_unit *first = NULL;
    for (const struct chunk *chunk = newest_chunk; chunk; chunk = chunk->older)
        if (strcmp(chunk->name, C_CHUNK) != 0)
            first = chunk->unit;
    return first;
}

/* The script runs on whatever befalls its observers. */
static bool succeeds(tapvm_error *error)
{
    static bool has_warned;
    if (error && !has_warned)
        warnx("some functions will not be traced: %s", tapvm_error_message(error));
    has_warned |= error != NULL;
    tapvm_error_free(error);
    return !error;
}

static struct chunk *find_chunk(const char *name)
{
    struct chunk *chunk = newest_chunk;
    while (chunk && strcmp(chunk->name, name) != 0)
        chunk = chunk->older;
    return chunk;
}

static struct chunk *add_chunk(const char *name, const lua_Debug *info, uint32_t counter_count)
{
    struct chunk *chunk = calloc(1, sizeof *chunk);
    if (!chunk)
        return NULL;
    char *path = info->source[0] == '@' ? realpath(name, NULL) : NULL;
    chunk->name = strdup(name);
    chunk->file = printable(path ? path : name);
    free(path);
    char *shown = printable(name);
    tapvm_unit_options options = {.size = sizeof options,
                                  .data = chunk,
                                  .name = shown,
                                  .spare_functions = FUNCTIONS_PER_UNIT,
                                  .counter_count = MAX(counter_count, COUNTERS_PER_UNIT)};
    chunk->counter_count = options.counter_count;
    bool is_loaded =
        chunk->name && shown && succeeds(tapvm_unit_load(instrumenter, &options, &chunk->unit)) &&
        succeeds(tapvm_counters_new(chunk->unit, (uint32_t)gettid(), &chunk->counters));
    free(shown);
    if (!is_loaded || strcmp(name, OTHER_CHUNKS) == 0) {
        free(chunk->file);
        chunk->file = NULL;
    }
    if (!is_loaded) {
        tapvm_unit_unload(chunk->unit);
        free(chunk->name);
        free(chunk);
        return NULL;
    }
    chunk->older = newest_chunk;
    chunk_count++;
    return newest_chunk = chunk;
}

static struct chunk *chunk_with_room(const char *name, const lua_Debug *info,
                                     uint32_t counter_count)
{
    struct chunk *chunk = find_chunk(name);
    bool has_room = chunk && tapvm_unit_function_count(chunk->unit) < FUNCTIONS_PER_UNIT &&
                    counter_count <= chunk->counter_count - chunk->used_counters;
    return has_room ? chunk : add_chunk(name, info, counter_count);
}

/* Marks the lines that have code, if given a function. Returns the last of them. */
static int read_lines(lua_State *L, const lua_Debug *at, struct function *function)
{
    lua_Debug info = *at;
    lua_getinfo(L, "S", &info);
    /* Stripped code has no lines, and Lua 5.4.4 can crash when asked for them. */
    if (info.what[0] == 'C' || strcmp(info.source, "=?") == 0)
        return 0;
    int last = 0;
    lua_getinfo(L, "L", &info);
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
        int line = (int)lua_tointeger(L, -2);
        last = MAX(last, line);
        if (function && line_index(function, line) < function->line_count)
            function->has_code[line_index(function, line)] = true;
    }
    lua_pop(L, 1);
    return last;
}

static struct function **bucket_of(const char *chunk_name, const struct identity *identity)
{
    size_t hash = identity->c_function / 16 + (size_t)identity->first_line * 7919;
    for (const char *letter = chunk_name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    return &buckets[hash % BUCKET_COUNT];
}

static struct function *find_function(const char *chunk_name, const struct identity *identity)
{
    struct function *function = *bucket_of(chunk_name, identity);
    while (function && (memcmp(&function->identity, identity, sizeof *identity) != 0 ||
                        strcmp(function->chunk->name, chunk_name) != 0))
        function = function->next;
    return function;
}

/* It hides any earlier one with that identity. */
static struct function *add_function(lua_State *L, const lua_Debug *info, const char *chunk_name,
                                     const struct identity *identity, int wanted_line)
{
    /* A main chunk does not say where it ends. */
    int last_line = identity->last_line ? identity->last_line : read_lines(L, info, NULL);
    uint32_t line_count = (uint32_t)MAX(MAX(last_line, wanted_line) - identity->first_line + 1, 0);
    struct chunk *chunk = chunk_with_room(chunk_name, info, 1 + line_count);
    struct function *function = chunk ? calloc(1, sizeof *function + line_count) : NULL;
    if (!function)
        return NULL;
    function->identity = *identity;
    function->chunk = chunk;
    function->line_count = line_count;
    function->first_counter = chunk->used_counters;
    function->counters =
        tapvm_counters_array(chunk->counters, TAPVM_INTERPRETED) + chunk->used_counters;
    function->name = identity->c_function ? name_c_function(L, info, &function->c_name)
                                          : name_lua_function(L, info);
    if (!function->name) {
        free(function);
        return NULL;
    }
    read_lines(L, info, function);
    chunk->used_counters += 1 + line_count;
    chunk->functions[tapvm_unit_function_count(chunk->unit)] = function;
    succeeds(tapvm_unit_add_function(chunk->unit, &function->handle));
    tapvm_function_begin_counting(function->handle);
    function->id = tapvm_function_id(function->handle);
    struct function **bucket = bucket_of(chunk_name, identity);
    function->next = *bucket;
    return *bucket = function;
}

static struct function *identify(lua_State *L, const lua_Debug *at, int wanted_line)
{
    lua_Debug info = *at;
    lua_getinfo(L, "fSu", &info);
    struct identity identity = {.c_function = (uintptr_t)lua_tocfunction(L, -1)};
    lua_pop(L, 1);
    if (!identity.c_function)
        identity =
            (struct identity){0, info.linedefined, info.lastlinedefined, info.nparams, info.nups};
    const char *chunk_name = identity.c_function     ? C_CHUNK
                             : info.source[0] == '@' ? info.source + 1
                                                     : info.short_src;
    struct function *function = find_function(chunk_name, &identity);
    if (!function && !identity.c_function && chunk_count >= MOST_CHUNKS && !find_chunk(chunk_name))
        function = find_function(chunk_name = OTHER_CHUNKS, &identity);
    if (function && (!wanted_line || line_index(function, wanted_line) < function->line_count))
        return function;
    return add_function(L, &info, chunk_name, &identity, wanted_line);
}

struct function *function_at(lua_State *L, const lua_Debug *at)
{
    return identify(L, at, 0);
}

struct change {
    struct function *function;
    lua_State *L;
    const lua_Debug *at;
};

static void add_lines(void *data)
{
    const struct change *change = data;
    change->function->has_code[line_index(change->function, change->at->currentline)] = true;
    read_lines(change->L, change->at, change->function);
}

/* A function has new lines when its file has been edited and loaded again. */
struct function *function_with_line(struct function *function, lua_State *L, const lua_Debug *at)
{
    if (line_index(function, at->currentline) >= function->line_count)
        function = identify(L, at, at->currentline);
    if (!function || line_index(function, at->currentline) >= function->line_count)
        return NULL;
    if (!function->has_code[line_index(function, at->currentline)] &&
        !succeeds(
            tapvm_function_relist(function->handle, add_lines, &(struct change){function, L, at})))
        return NULL;
    return function;
}
