#include "vm/symbols/go/pclntab.h"

#include <stdlib.h>

#include "vm/module/reader.h"

/* The magic number of Go 1.20 and later, two zeroes, and the sizes of a pc's step and a pointer. */
#define HEADER_WORD 0x08010000fffffff1ULL
#define MAX_HEADERS 4 /* that are tried: a program may embed another's file */
#define MAX_SP_RUNS 16
#define MAX_PLACES (1U << GO_PLACE_BITS)
#define PLACES_WITHOUT_CODE 16

#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3
#define FUNCDATA_ARGUMENT_INFO 5

/* internal/abi/type.go: any lower byte is an offset, and a size follows it. */
#define ARGUMENTS_MAX_BYTES 171
#define ARGUMENTS_FIRST_MARK 0xf0
#define ARGUMENTS_END_AGGREGATE 0xfd
#define ARGUMENTS_START_AGGREGATE 0xfe
#define ARGUMENTS_END 0xff

/* runtime.pcHeader. The tables follow it in this order. */
struct header {
    uint64_t word, function_count, file_count, unused;
    uint64_t names, unit_files, files, pc_values, functions;
};

struct slice {
    uint64_t address, count, capacity;
};

/* The start of runtime.moduledata. */
struct module_data {
    uint64_t header;
    struct slice names, unit_files, files, pc_values, functions, function_index;
    uint64_t buckets, min_pc, max_pc, text, text_end;
    uint64_t plain_data, plain_data_end, data, data_end;
    uint64_t unused[12];
    uint64_t function_data;
};

/* runtime._func. The offsets of its pc-value tables follow, and then those of its other data. */
struct raw_function {
    uint32_t entry, name, argument_bytes, deferreturn;
    uint32_t sp_table, file_table, line_table, table_count;
    uint32_t first_file, start_line;
    uint8_t id, flags, padding, data_count;
};

struct search {
    const struct initial_memory *memory;
    uint32_t header_count;
    uint64_t address;
    struct header header;
    struct module_data data;
    bool is_found;
};

static bool visit_module_data(void *data, uint64_t address, uint64_t word)
{
    struct search *search = data;
    if (word != search->address)
        return false;
    initial_memory_read(search->memory, address, &search->data, sizeof(search->data));
    return search->data.names.address == word + search->header.names &&
           search->data.functions.address == word + search->header.functions;
}

static bool visit_header(void *data, uint64_t address, uint64_t word)
{
    struct search *search = data;
    if (word != HEADER_WORD)
        return false;
    search->address = address;
    initial_memory_read(search->memory, address, &search->header, sizeof(search->header));
    search->is_found = initial_memory_search(search->memory, visit_module_data, search);
    return search->is_found || ++search->header_count == MAX_HEADERS;
}

static bool read_varint(struct pc_run *run, uint32_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 32 && run->next < run->limit; shift += 7) {
        uint8_t byte = *run->next++;
        *value |= (uint32_t)(byte & ~LEB_MORE) << shift;
        if (!(byte & LEB_MORE))
            return true;
    }
    return false;
}

struct pc_run pc_runs(const struct go_program *program, uint32_t table)
{
    struct wasm_bytes all = program->pc_values;
    const uint8_t *limit = all.data + all.size;
    return (struct pc_run){
        .next = table && table < all.size ? all.data + table : limit, .limit = limit, .value = -1};
}

/* Each run is a change of value, with its sign in the lowest bit, and a length. */
bool pc_run_next(struct pc_run *run)
{
    uint32_t change, length;
    if (!read_varint(run, &change) || (!change && run->end) || !read_varint(run, &length) ||
        !length || length > MAX_PLACES - run->end)
        return false;
    run->value = (int32_t)((uint32_t)run->value + (-(change & 1) ^ (change >> 1)));
    run->start = run->end;
    run->end += length;
    return true;
}

/* Go 1.25 split the finalizers' function in two, and moved it after runtime.main. */
enum go_role pclntab_role(const struct go_program *program, uint8_t id)
{
    unsigned role = id;
    if (program->version.release < 25 && id > GO_RT0)
        role = id == GO_RT0 + 1 ? GO_RUN_FINALIZERS : id == GO_RT0 + 2 ? GO_RUNTIME_MAIN : id + 1U;
    return role <= GO_WRAPPER ? (enum go_role)role : GO_NORMAL;
}

static bool read_at(struct wasm_bytes table, uint64_t offset, void *to, size_t size)
{
    if (offset + size > table.size)
        return false;
    memcpy(to, table.data + offset, size);
    return true;
}

/* The table of SP's offsets is the one that says how many places there are. */
static bool read_frame_size(const struct go_program *program, struct go_record *record)
{
    struct pc_run run = pc_runs(program, record->sp_table);
    for (uint32_t count = 0; pc_run_next(&run); count++) {
        if (count == MAX_SP_RUNS || run.value < 0)
            return false;
        record->function.frame_bytes = (uint32_t)run.value;
    }
    record->function.place_count = run.end;
    return run.end || !record->sp_table;
}

/* The list by which Go prints arguments in a traceback. Any other mark says that it is cut. */
static void read_arguments(const struct go_program *program, uint32_t offset,
                           struct go_function *function)
{
    uint8_t list[ARGUMENTS_MAX_BYTES + 1];
    initial_memory_read(&program->memory, program->function_data + offset, list, sizeof(list));
    uint32_t words = 0;
    for (size_t i = 0; i < ARGUMENTS_MAX_BYTES; i++) {
        if (list[i] == ARGUMENTS_START_AGGREGATE || list[i] == ARGUMENTS_END_AGGREGATE)
            continue;
        if (list[i] == ARGUMENTS_END && words * sizeof(uint64_t) <= function->argument_bytes)
            function->results_offset = words * sizeof(uint64_t);
        uint32_t word = list[i] / sizeof(uint64_t), end = list[i] % sizeof(uint64_t) + list[i + 1];
        if (list[i++] >= ARGUMENTS_FIRST_MARK || word >= GO_MAX_DESCRIBED_WORDS ||
            end > sizeof(uint64_t)) {
            /* What was left out may share the last word. */
            if (words && function->results_offset == GO_UNKNOWN_BYTES)
                function->used_bytes[words - 1] = sizeof(uint64_t);
            return;
        }
        function->used_bytes[word] = end;
        words = word + 1;
    }
}

static bool read_record(const struct go_program *program, struct wasm_bytes functions,
                        uint64_t text, uint32_t index)
{
    uint32_t offset;
    struct raw_function raw;
    if (!read_at(functions, (2ULL * index + 1) * sizeof(offset), &offset, sizeof(offset)) ||
        !read_at(functions, offset, &raw, sizeof(raw)))
        return false;
    struct go_record *record = &program->records[index];
    record->function = (struct go_function){
        .name = go_string_at(&program->names, raw.name),
        .role = pclntab_role(program, raw.id),
        .flags = raw.flags,
        .start_line = raw.start_line,
        .argument_bytes = raw.argument_bytes <= INT32_MAX ? raw.argument_bytes : GO_UNKNOWN_BYTES,
        .results_offset = raw.argument_bytes ? GO_UNKNOWN_BYTES : 0,
    };
    record->name_offset = raw.name;
    record->sp_table = raw.sp_table;
    record->file_table = raw.file_table;
    record->line_table = raw.line_table;
    record->first_file = raw.first_file;
    record->inline_tree = GO_NO_OFFSET;

    /* Go 1.24 keeps an entry's pc, and later releases its slot in the table. */
    uint64_t slot = GO_FIRST_TABLE_SLOT + index, entry = text + raw.entry;
    uint64_t tables = offset + sizeof(raw), data = tables + raw.table_count * sizeof(offset);
    uint32_t arguments;
    if (raw.data_count > FUNCDATA_ARGUMENT_INFO &&
        read_at(functions, data + FUNCDATA_ARGUMENT_INFO * sizeof(offset), &arguments,
                sizeof(arguments)) &&
        arguments != GO_NO_OFFSET)
        read_arguments(program, arguments, &record->function);
    return (entry == slot || entry == slot << GO_PLACE_BITS) && record->function.name &&
           (raw.table_count <= PCDATA_INLINE_INDEX ||
            read_at(functions, tables + PCDATA_INLINE_INDEX * sizeof(offset), &record->inline_table,
                    sizeof(offset))) &&
           (raw.data_count <= FUNCDATA_INLINE_TREE ||
            read_at(functions, data + FUNCDATA_INLINE_TREE * sizeof(offset), &record->inline_tree,
                    sizeof(offset))) &&
           read_frame_size(program, record);
}

static struct wasm_bytes part_of(const struct go_program *program, uint64_t start, uint64_t end)
{
    return (struct wasm_bytes){program->copy + start, (uint32_t)(end - start)};
}

static enum go_state read_tables(struct go_program *program, const struct search *found)
{
    const struct header *header = &found->header;
    uint64_t size = header->functions + found->data.functions.count;
    if (header->names >= header->unit_files || header->unit_files > header->files ||
        header->files >= header->pc_values || header->pc_values > header->functions ||
        header->functions > size || !header->function_count ||
        header->function_count > found->data.functions.count / sizeof(struct raw_function))
        return GO_DAMAGED;
    if (size > GO_MAX_TABLE_BYTES || header->function_count > WASM_MAX_ITEMS)
        return GO_TOO_LARGE;
    /* The linker leaves out only runs of zeroes, so tables cannot be much larger than the file. */
    if (size / 4 > program->module->bytes.size)
        return GO_DAMAGED;

    program->copy = malloc(size);
    program->records = calloc(header->function_count, sizeof(*program->records));
    if (!program->copy || !program->records)
        return GO_TOO_LARGE;
    initial_memory_read(&program->memory, found->address, program->copy, size);
    if (program->copy[header->unit_files - 1] || program->copy[header->pc_values - 1])
        return GO_DAMAGED;
    program->raw_names = part_of(program, header->names, header->unit_files);
    program->unit_files = part_of(program, header->unit_files, header->files);
    program->pc_values = part_of(program, header->pc_values, header->functions);
    program->function_data = found->data.function_data;
    if (!go_strings_read(&program->names, program->raw_names, true) ||
        !go_strings_read(&program->files, part_of(program, header->files, header->pc_values),
                         false))
        return GO_TOO_LARGE;
    /* Each function has a name of its own, so their copies cannot outgrow the table. */
    uint64_t name_bytes = 0;
    for (uint32_t i = 0; i < header->function_count; i++) {
        if (!read_record(program, part_of(program, header->functions, size), found->data.text, i))
            return GO_DAMAGED;
        name_bytes +=
            strlen((const char *)program->raw_names.data + program->records[i].name_offset);
        if (name_bytes > program->raw_names.size)
            return GO_DAMAGED;
    }
    program->record_count = (uint32_t)header->function_count;
    return GO_USABLE;
}

static const struct wasm_element *find_function_table(const struct wasm_module *module)
{
    const struct wasm_element *table = module->element_count == 1 ? module->elements : NULL;
    return table && table->mode == WASM_ACTIVE && table->offset.opcode == OP_I32_CONST &&
                   table->offset.bits[0] == GO_FIRST_TABLE_SLOT
               ? table
               : NULL;
}

const struct wasm_element *pclntab_function_table(const struct go_program *program)
{
    const struct wasm_element *table = find_function_table(program->module);
    return table && table->item_count == program->record_count ? table : NULL;
}

/* Nearly every place takes a byte of code, which bounds all later work by the module's size. */
static bool has_linkers_functions(const struct go_program *program)
{
    const struct wasm_module *module = program->module;
    const struct wasm_element *table = pclntab_function_table(program);
    uint32_t first = module->imported[WASM_FUNCTION];
    if (!table || program->record_count != module->function_count - first)
        return false;
    for (uint32_t i = 0; i < program->record_count; i++) {
        const struct wasm_function *body = &module->functions[first + i];
        if (table->items[i].opcode != OP_REF_FUNC || table->items[i].bits[0] != first + i ||
            program->records[i].function.place_count >
                body->end_offset - body->code_offset + PLACES_WITHOUT_CODE)
            return false;
    }
    return true;
}

struct go_program *pclntab_read(const struct wasm_module *module)
{
    struct go_version version;
    bool is_declared = go_version_from_producers(module, &version);
    if (!is_declared && !find_function_table(module))
        return NULL;
    struct go_program *program = calloc(1, sizeof(*program));
    if (!program || !initial_memory_index(&program->memory, module)) {
        free(program);
        return NULL;
    }
    program->module = module;
    struct search search = {.memory = &program->memory};
    initial_memory_search(&program->memory, visit_header, &search);
    if (!is_declared && !search.is_found) {
        pclntab_free(program);
        return NULL;
    }
    program->version = is_declared ? version
                                   : go_version_from_data(&program->memory, search.data.data,
                                                          search.data.data_end);
    if (program->version.release < GO_OLDEST_RELEASE ||
        program->version.release > GO_NEWEST_RELEASE)
        program->state = GO_UNKNOWN_RELEASE;
    else
        program->state = search.is_found ? read_tables(program, &search) : GO_DAMAGED;
    if (program->state == GO_USABLE && !has_linkers_functions(program))
        program->state = GO_REWRITTEN;
    return program;
}

void pclntab_free(struct go_program *program)
{
    go_strings_free(&program->names);
    go_strings_free(&program->files);
    free(program->records);
    free(program->copy);
    free(program->memory.segments);
    free(program);
}
