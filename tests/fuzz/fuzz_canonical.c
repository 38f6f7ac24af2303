/*
 * The canonical ABI. An input is two string encodings, a type, its core values, and a memory. The
 * value is lifted from there, lowered into another memory, and lifted again.
 */
#include "tests/fuzz/fuzzer.h"

#include <sys/param.h>

#include "vm/component/handles.h"
#include "vm/component/value_lifting.h"
#include "vm/component/value_lowering.h"
#include "vm/component/wave_text.h"

#define MOST_DEPTH 4
#define HANDLES 4
#define TEXT_BYTES 4096

/*
 *     (memory (export "m") 4)
 *     (func (export "f") (param i32))
 *     (func (export "r") …)   ;; a realloc that bumps, and adds the word at 0 to what it returns
 */
static const char CORE_MODULE[] =
    "\x00\x61\x73\x6d\x01\x00\x00\x00\x01\x0d\x02\x60\x01\x7f\x00\x60\x04\x7f\x7f\x7f\x7f\x01\x7f"
    "\x03\x03\x02\x00\x01\x05\x03\x01\x00\x04\x06\x06\x01\x7f\x01\x41\x08\x0b\x07\x0d\x03\x01\x6d"
    "\x02\x00\x01\x66\x00\x00\x01\x72\x00\x01\x0a\x34\x02\x02\x00\x0b\x2f\x01\x01\x7f\x23\x00\x21"
    "\x04\x20\x04\x20\x03\x6a\x41\x07\x6a\x41\x78\x71\x24\x00\x20\x04\x20\x00\x20\x01\x20\x03\x20"
    "\x01\x20\x03\x49\x1b\xfc\x0a\x00\x00\x20\x04\x41\x00\x28\x02\x00\x6a\x0b";

struct input {
    const uint8_t *at, *end;
};

static uint8_t take(struct input *input)
{
    return input->at < input->end ? *input->at++ : 0;
}

/* Writing the component */

struct writer {
    FILE *out;
    uint32_t type_count;
};

#define PUT(out, text) fwrite(text, 1, sizeof(text) - 1, out)

/* In two bytes, which serve for a signed number too. */
static void put_number(FILE *out, size_t number)
{
    REQUIRE(number < 1 << 13);
    fputc((int)(number & 0x7f) | 0x80, out);
    fputc((int)(number >> 7), out);
}

static void put_section(FILE *out, int id, const void *bytes, size_t size)
{
    fputc(id, out);
    put_number(out, size);
    fwrite(bytes, 1, size, out);
}

#define SECTION(out, id, text) put_section(out, id, text, sizeof(text) - 1)

/* A type's index, or a primitive's code with this bit. */
#define PRIMITIVE 0x10000U

static void put_type(FILE *out, uint32_t type)
{
    if (type & PRIMITIVE)
        fputc((int)(type & 0xff), out);
    else
        put_number(out, type);
}

static void put_label(FILE *out, unsigned index)
{
    fprintf(out, "\2%c%c", 'a' + index / 26, 'a' + index % 26);
}

enum type_code {
    RECORD = 0x72,
    VARIANT = 0x71,
    LIST = 0x70,
    TUPLE = 0x6f,
    FLAGS = 0x6e,
    ENUM = 0x6d,
    OPTION = 0x6b,
    RESULT = 0x6a,
    OWN = 0x69,
    BORROW = 0x68,
    FIXED_LIST = 0x67,
    STRING = 0x73, /* the primitives run from here to 0x7f */
};

static void put_definition(FILE *out, enum type_code code, const uint32_t *parts, unsigned count,
                           uint8_t detail)
{
    fputc((int)code, out);
    if (code == OWN || code == BORROW) {
        fputc(0, out);
    } else if (code == LIST || code == OPTION || code == FIXED_LIST) {
        put_type(out, parts[0]);
        if (code == FIXED_LIST)
            fputc(1 + detail % 5, out);
    } else if (code == FLAGS || code == ENUM) {
        unsigned labels = code == FLAGS ? 1 + detail % 32U : 1 + 2U * detail;
        put_number(out, labels);
        for (unsigned i = 0; i < labels; i++)
            put_label(out, i);
    } else {
        if (code != RESULT)
            put_number(out, count);
        for (unsigned i = 0; i < count; i++) {
            bool has_cases = code == VARIANT || code == RESULT;
            bool has_type = !has_cases || !(detail >> (i + 2) & 1);
            if (code == RECORD || code == VARIANT)
                put_label(out, i);
            if (has_cases)
                fputc(has_type, out);
            if (has_type)
                put_type(out, parts[i]);
            if (code == VARIANT)
                fputc(0, out);
        }
    }
}

static uint32_t define(struct writer *writer, enum type_code code, const uint32_t *parts,
                       unsigned count, uint8_t detail)
{
    char bytes[2048];
    FILE *item = fmemopen(bytes, sizeof bytes, "w");
    REQUIRE(item);
    fputc(1, item);
    put_definition(item, code, parts, count, detail);
    size_t size = (size_t)ftell(item);
    REQUIRE(fclose(item) == 0);
    put_section(writer->out, 7, bytes, size);
    return writer->type_count++;
}

static uint32_t define_any(struct writer *writer, struct input *input, unsigned depth)
{
    static const enum type_code codes[] = {RECORD, VARIANT, LIST, TUPLE,  FLAGS,     ENUM,
                                           OPTION, RESULT,  OWN,  BORROW, FIXED_LIST};
    unsigned choice = take(input) % 32U;
    if (choice >= COUNT_OF(codes) || depth == MOST_DEPTH)
        return PRIMITIVE |
               (choice >= 16 && choice - 16 <= 0x7f - STRING ? STRING + choice - 16 : STRING);
    enum type_code code = codes[choice];
    uint8_t detail = take(input);
    unsigned count = code == RECORD || code == VARIANT || code == TUPLE     ? 1 + detail % 4U
                     : code == RESULT                                       ? 2
                     : code == LIST || code == OPTION || code == FIXED_LIST ? 1
                                                                            : 0;
    uint32_t parts[4];
    for (unsigned i = 0; i < count; i++)
        parts[i] = define_any(writer, input, depth + 1);
    return define(writer, code, parts, count, detail);
}

/* Two functions, each with a memory of its own, whose first parameter is a tuple of the type. */
static void write_component(FILE *out, struct input *input)
{
    uint8_t encodings[] = {take(input) % 3, take(input) % 3};
    PUT(out, "\0asm\x0d\0\1\0");
    SECTION(out, 10, "\1\0\1r\3\1");
    struct writer writer = {.out = out, .type_count = 1};
    uint32_t any = define_any(&writer, input, 0), value = define(&writer, TUPLE, &any, 1, 0);
    /* With 17 more core values the parameters are in memory, so one core function fits all. */
    SECTION(out, 7, "\1\x67\x79\x11");
    uint32_t padding = writer.type_count++, function = writer.type_count++;
    PUT(out, "\7\x0d\1\x40\2\1a");
    put_number(out, value);
    PUT(out, "\1b");
    put_number(out, padding);
    PUT(out, "\1\0");
    SECTION(out, 1, CORE_MODULE);
    for (int i = 0; i < 2; i++) {
        SECTION(out, 2, "\1\0\0\0");
        const char aliases[] = {3,       0, 0,   1, (char)i, 1, 'f',     0, 0,  1,
                                (char)i, 1, 'r', 0, 2,       1, (char)i, 1, 'm'};
        put_section(out, 6, aliases, sizeof aliases);
        fprintf(out, "\x08\x0c\1%c%c%c\3%c\3%c\4%c", 0, 0, 2 * i, encodings[i], i, 2 * i + 1);
        put_number(out, function);
    }
}

/* The host's objects are the numbers from 1. Each must be dropped exactly once. */

static void drop(void *context, void *object)
{
    bool *is_alive = context;
    uintptr_t number = (uintptr_t)object;
    REQUIRE(number >= 1 && number <= HANDLES && is_alive[number - 1]);
    is_alive[number - 1] = false;
}

static const struct host_interface root = {.name = "", .resources = HOST_RESOURCES({"r", drop})};
static const struct host_interface *const interfaces[] = {&root, NULL};

static bool passed(tapvm_error *error)
{
    REQUIRE(!error || tapvm_error_kind_of(error) == TAPVM_ERROR_TRAP);
    return succeeded(error);
}

static void show(const struct component_type *type, const struct wit_value *value, char *text)
{
    struct wave_writer writer = {.out = fmemopen(text, TEXT_BYTES, "w"), .room = TEXT_BYTES / 2};
    REQUIRE(writer.out);
    wave_write(&writer, type, value);
    fclose(writer.out);
    require_printable(text);
}

struct trip {
    char before[TEXT_BYTES], after[TEXT_BYTES]; /* empty if the value did not get that far */
};

static void travel(struct component_instance *instance, struct input input,
                   enum lift_purpose purpose, struct trip *trip)
{
    const struct component_function *functions = instance->component->wasm->functions.items;
    const struct component_type *type = functions[0].type->members[0].type;
    struct call_side from = {.instance = instance, .options = &functions[0].options};
    struct call_side to = {.instance = instance, .options = &functions[1].options};
    for (uint32_t object = 1, number; object <= HANDLES; object++)
        require_no_error(handle_add(&from, 0, object, NULL, &number));
    /* One byte gives a small core value, and 0xff lets eight give any. */
    tapvm_value flat[MAX_FLAT_PARAMETERS + 1] = {0}, lowered[MAX_FLAT_PARAMETERS] = {0};
    for (size_t i = 0; i <= type->flat_count % (MAX_FLAT_PARAMETERS + 1U); i++) {
        flat[i].i64 = take(&input);
        for (size_t j = 0, count = flat[i].i64 == 0xff ? 8 : 0; j < count; j++)
            flat[i].v128[j] = take(&input);
    }
    size_t size;
    int32_t skew = flat[type->flat_count % (MAX_FLAT_PARAMETERS + 1U)].i32;
    skew = skew < 0 || skew > 0xf0 ? skew : 0;
    memcpy(side_memory(&to, &size), &skew, sizeof skew);
    uint8_t *memory = side_memory(&from, &size);
    memcpy(memory, input.at, MIN(size, (size_t)(input.end - input.at)));

    struct scratch scratch;
    scratch_open(&scratch, 0);
    scratch.budget_bytes = 1 << 20;
    struct lifter lifter = {.side = from, .purpose = purpose, .scratch = &scratch};
    struct wit_value value;
    uint32_t borrows = 0;
    bool goes_on = passed(lift_values(&lifter, type, flat, MAX_FLAT_PARAMETERS, &value));
    if (goes_on && purpose != LIFT_FOR_GUEST)
        show(type, &value, trip->before);
    if (goes_on && purpose != LIFT_TO_SHOW &&
        passed(lower_arguments(&to, type, value.items, &borrows, lowered)) && !skew) {
        scratch.budget_bytes = SCRATCH_BASE_BYTES;
        lifter = (struct lifter){.side = to, .purpose = LIFT_TO_KEEP, .scratch = &scratch};
        require_no_error(lift_values(&lifter, type, lowered, MAX_FLAT_PARAMETERS, &value));
        show(type, &value, trip->after);
        discard_value(instance, type, &value);
    }
    scratch_close(&scratch);
}

static void try_purpose(tapvm_component *component, struct input input, enum lift_purpose purpose,
                        struct trip *trip)
{
    bool is_alive[HANDLES];
    memset(is_alive, true, sizeof is_alive);
    tapvm_store *store;
    struct component_instance *instance;
    require_no_error(tapvm_store_new(component->engine, NULL, &store));
    require_no_error(component_instantiate(component, store, is_alive, &instance));
    travel(instance, input, purpose, trip);
    component_instance_free(instance);
    tapvm_store_free(store);
    REQUIRE(!memchr(is_alive, true, sizeof is_alive));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct input input = {bytes, bytes + size};
    char *file;
    size_t file_size;
    FILE *out = open_memstream(&file, &file_size);
    REQUIRE(out);
    write_component(out, &input);
    REQUIRE(fclose(out) == 0);
    tapvm_component *component;
    require_no_error(component_parse(shared_engine(TAPVM_TIERING_INTERPRETED), "fuzz", file,
                                     file_size, NULL, &component));
    free(file);
    require_no_error(component_link(component, interfaces));

    struct trip by_host = {0}, direct = {0}, shown = {0};
    try_purpose(component, input, LIFT_TO_KEEP, &by_host);
    try_purpose(component, input, LIFT_FOR_GUEST, &direct);
    try_purpose(component, input, LIFT_TO_SHOW, &shown);
    REQUIRE(!*by_host.after || strcmp(by_host.before, by_host.after) == 0);
    REQUIRE(!*by_host.before || !*direct.after || strcmp(by_host.before, direct.after) == 0);
    REQUIRE(!*by_host.before || strcmp(by_host.before, shown.before) == 0);
    component_free(component);
    return 0;
}
