/* The same code reads the dump twice: first to check it, and then to print it. */
#include "vm/cli/core_listing.h"

#include "probes/base/array.h"
#include "probes/base/text.h"
#include "vm/cli/core_format.h"
#include "vm/cli/frame_line.h"
#include "vm/module/encoding.h"
#include "vm/module/section.h"

#include <inttypes.h>
#include <stdarg.h>
#include <sys/param.h>

#define VALUE_INDENT "        "

struct named_place {
    uint64_t key;
    struct wasm_bytes rest; /* from its offset in the file on */
};

struct core_listing {
    const struct wasm_module *dump;
    bool prints;
    bool has_instances; /* an early form of the convention has none */
    char *program, *message;
    ARRAY(struct named_place) places; /* sorted */
};

__attribute__((format(printf, 2, 3))) static void show(const struct core_listing *listing,
                                                       const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (listing->prints)
        vprintf(format, arguments);
    va_end(arguments);
}

static struct reader section_reader(const struct wasm_module *dump, struct wasm_bytes contents,
                                    const char *name)
{
    struct reader reader = reader_of(dump, contents);
    reader.section = name;
    return reader;
}

static tapvm_error *finish_section(struct reader *reader)
{
    if (reader_left(reader))
        reader_fail(reader, reader->at, TAPVM_ERROR_MALFORMED, "bytes are left over");
    return reader->error;
}

/* Printable, and from malloc. NULL only after a failure. */
static char *read_text(struct reader *reader)
{
    struct wasm_bytes name = read_name(reader);
    char *text =
        reader->error ? NULL : text_printable(name.data, MIN(name.size, CORE_MAX_NAME_BYTES));
    if (!text && !reader->error)
        reader_fail_without_memory(reader);
    return text;
}

static void read_version(struct reader *reader)
{
    const uint8_t *where = reader->at;
    uint8_t version = read_byte(reader);
    if (version != CORE_VERSION)
        reader_fail(reader, where, TAPVM_ERROR_UNSUPPORTED, "unknown kind of record 0x%02x",
                    version);
}

/* Names */

static uint64_t read_place_key(struct reader *reader)
{
    uint64_t function = read_u32(reader);
    return function << 32 | read_u32(reader);
}

/* `number` is that of the innermost line, and is advanced. NULL prints nothing. */
static void list_sources(const struct core_listing *listing, struct reader *reader,
                         uint32_t function_index, uint64_t *number)
{
    tapvm_backtrace_frame place = {
        .module = listing->program, .function_id = function_index, .offset = read_u32(reader)};
    const uint8_t *where = reader->at;
    uint32_t count = read_u32(reader);
    if (count == 0 || count > TAPVM_MAX_SOURCE_FRAMES)
        reader_fail(reader, where, TAPVM_ERROR_MALFORMED, "a frame has %u functions", count);
    for (uint32_t i = 0; i < count && !reader->error; i++) {
        char *function = read_text(reader);
        char *file = read_text(reader);
        tapvm_source_frame frame = {.function = function,
                                    .source.file = file && *file ? file : NULL};
        frame.source.line = read_u32(reader);
        frame.source.column = read_u32(reader);
        if (number && !reader->error) {
            printf("  #%-2" PRIu64 " ", (*number)++);
            print_frame_line(stdout, &place, &frame, i + 1 < count);
            putchar('\n');
        }
        free(function);
        free(file);
    }
}

static int compare_places(const void *left, const void *right)
{
    return ASCENDING(((const struct named_place *)left)->key,
                     ((const struct named_place *)right)->key);
}

static tapvm_error *read_places(struct core_listing *listing)
{
    struct wasm_bytes contents = wasm_custom_section(listing->dump, CORE_TRAP_SECTION);
    if (!contents.data)
        return NULL;
    struct reader reader = section_reader(listing->dump, contents, CORE_TRAP_SECTION);
    uint8_t version = read_byte(&reader);
    if (version != CORE_TRAP_VERSION)
        reader_fail(&reader, contents.data, TAPVM_ERROR_UNSUPPORTED,
                    "its format is version %u, and this tapvm reads version %u", version,
                    CORE_TRAP_VERSION);
    listing->message = read_text(&reader);
    for (uint32_t left = read_u32(&reader); left && !reader.error; left--) {
        struct named_place place = {.key = read_place_key(&reader)};
        place.rest = (struct wasm_bytes){reader.at, reader_left(&reader)};
        list_sources(listing, &reader, 0, NULL);
        if (!ARRAY_PUSH(&listing->places, place))
            reader_fail_without_memory(&reader);
    }
    ARRAY_SORT(&listing->places, compare_places);
    return finish_section(&reader);
}

/* Stacks */

static void print_place(const struct core_listing *listing, struct reader *reader,
                        uint32_t instance, uint64_t key, uint64_t *number)
{
    const struct named_place *places = listing->places.items;
    size_t index = PARTITION_POINT(i, listing->places.count, places[i].key < key);
    uint32_t function = (uint32_t)(key >> 32);
    if (instance != 0 || index == listing->places.count || places[index].key != key) {
        printf("  #%-2" PRIu64 " func[%u] (instance %u, 0x%x bytes into the function)\n",
               (*number)++, function, instance, (uint32_t)key);
        return;
    }
    struct reader sources = reader_of(listing->dump, places[index].rest);
    list_sources(listing, &sources, function, number);
    if (sources.error)
        reader_fail_without_memory(reader);
    tapvm_error_free(sources.error);
}

static tapvm_value read_number(struct reader *reader)
{
    const uint8_t *where = reader->at;
    uint8_t code = read_byte(reader);
    if (code == wasm_type_code(TAPVM_I32))
        return (tapvm_value){.type = TAPVM_I32, .i64 = read_signed(reader, 32)};
    if (code == wasm_type_code(TAPVM_I64))
        return (tapvm_value){.type = TAPVM_I64, .i64 = read_signed(reader, 64)};
    if (code == wasm_type_code(TAPVM_F32))
        return (tapvm_value){.type = TAPVM_F32, .i64 = (int64_t)read_fixed(reader, 4)};
    if (code != wasm_type_code(TAPVM_F64))
        reader_fail(reader, where, TAPVM_ERROR_MALFORMED, "unknown type of value 0x%02x", code);
    return (tapvm_value){.type = TAPVM_F64, .i64 = (int64_t)read_fixed(reader, 8)};
}

static void list_values(const struct core_listing *listing, struct reader *reader, const char *noun)
{
    uint32_t count = read_u32(reader);
    for (uint32_t index = 0; index < count && !reader->error;) {
        uint32_t first = index;
        for (; index < count && reader_left(reader) && *reader->at == CORE_MISSING_VALUE; index++)
            reader->at++;
        show(listing, VALUE_INDENT "%s %u", noun, first);
        if (index - first > 1)
            show(listing, "..%u", index - 1);
        if (index > first) {
            show(listing, ": missing\n");
            continue;
        }
        tapvm_value value = read_number(reader);
        char text[VALUE_TEXT_SIZE];
        if (listing->prints)
            printf(": %s %s\n", type_name(value.type), value_text(&value, text));
        index++;
    }
}

static tapvm_error *list_thread(const struct core_listing *listing, struct wasm_bytes contents)
{
    struct reader reader = section_reader(listing->dump, contents, CORE_STACK_SECTION);
    read_version(&reader);
    char *name = read_text(&reader);
    uint32_t count = read_u32(&reader);
    if (name)
        show(listing, "\nthread %s%s\n", name, count ? "" : " has no frames");
    free(name);
    uint64_t number = 0;
    reader.item = "frame";
    for (; reader.index < count && !reader.error && !ferror(stdout); reader.index++) {
        read_version(&reader);
        uint32_t instance = listing->has_instances ? read_u32(&reader) : 0;
        uint64_t key = read_place_key(&reader);
        if (listing->prints)
            print_place(listing, &reader, instance, key, &number);
        list_values(listing, &reader, "local");
        list_values(listing, &reader, "operand");
    }
    reader.item = NULL;
    return ferror(stdout) ? reader.error : finish_section(&reader);
}

static tapvm_error *list_threads(const struct core_listing *listing)
{
    struct reader reader = reader_at(listing->dump, WASM_PREAMBLE_BYTES);
    tapvm_error *error = NULL;
    for (struct section section; !error && read_section(&reader, &section);)
        if (section_is_named(&section, CORE_STACK_SECTION))
            error = list_thread(listing, section.contents);
    return error;
}

static void print_process(const struct core_listing *listing)
{
    const struct wasm_module *dump = listing->dump;
    printf("core dump of %s\n", listing->program);
    if (listing->message)
        printf("trap: %s\n", listing->message);
    uint64_t saved[WASM_MAX_MEMORIES] = {0};
    for (uint32_t i = 0; i < dump->data_count; i++)
        saved[dump->datas[i].memory] += dump->datas[i].bytes.size;
    for (uint32_t i = 0; i < dump->memory_count; i++) {
        printf(dump->memory_count > 1 ? "memory %u" : "memory", i);
        printf(": %" PRIu64 " bytes, of which %" PRIu64 " are in data segments\n",
               dump->memories[i].min * WASM_PAGE_BYTES, saved[i]);
    }
    for (uint32_t i = dump->imported[WASM_GLOBAL]; i < dump->global_count; i++) {
        const struct wasm_global *global = &dump->globals[i];
        tapvm_value value = {.type = global->type};
        memcpy(value.v128, global->initial.bits, sizeof value.v128);
        bool is_known = !type_is_reference(value.type) && global->initial.opcode != OP_GLOBAL_GET &&
                        global->initial.opcode != WASM_EXPRESSION;
        char text[VALUE_TEXT_SIZE];
        printf("global %u: %s %s\n", i, type_name(value.type),
               is_known ? value_text(&value, text) : "missing");
    }
}

bool module_is_core_dump(const struct wasm_module *module)
{
    return !module->function_count && wasm_custom_section(module, CORE_SECTION).data;
}

tapvm_error *core_list(const struct wasm_module *dump)
{
    struct core_listing listing = {
        .dump = dump, .has_instances = wasm_custom_section(dump, CORE_INSTANCES_SECTION).data};
    struct reader reader =
        section_reader(dump, wasm_custom_section(dump, CORE_SECTION), CORE_SECTION);
    read_version(&reader);
    listing.program = read_text(&reader);
    tapvm_error *error = finish_section(&reader);
    if (!error)
        error = read_places(&listing);
    if (!error)
        error = list_threads(&listing);
    if (!error) {
        listing.prints = true;
        print_process(&listing);
        error = list_threads(&listing);
    }
    free(listing.program);
    free(listing.message);
    free(listing.places.items);
    return error;
}
