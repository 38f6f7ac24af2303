/*
 * A profile as gzipped pprof. The format is the protocol buffer of
 * https://github.com/google/pprof/blob/main/proto/profile.proto, whose field numbers are below.
 */
#include "bpf/tapstat/commands/profile/formats.h"

#include "bpf/tapstat/commands/profile/budget.h"
#include "probes/base/error.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum field {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME_NANOS = 9,
    PROFILE_DURATION_NANOS = 10,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD = 12,
    PROFILE_COMMENT = 13,

    VALUE_TYPE_TYPE = 1,
    VALUE_TYPE_UNIT = 2,

    SAMPLE_LOCATION_ID = 1,
    SAMPLE_VALUE = 2,
    SAMPLE_LABEL = 3,

    LABEL_KEY = 1,
    LABEL_STRING = 2,

    MAPPING_ID = 1,
    MAPPING_MEMORY_LIMIT = 3,
    MAPPING_FILENAME = 5,
    MAPPING_BUILD_ID = 6,
    MAPPING_HAS_FUNCTIONS = 7,
    MAPPING_HAS_FILENAMES = 8,
    MAPPING_HAS_LINE_NUMBERS = 9,
    MAPPING_HAS_INLINE_FRAMES = 10,

    LOCATION_ID = 1,
    LOCATION_MAPPING_ID = 2,
    LOCATION_ADDRESS = 3,
    LOCATION_LINE = 4,

    LINE_FUNCTION_ID = 1,
    LINE_LINE = 2,

    FUNCTION_ID = 1,
    FUNCTION_NAME = 2,
    FUNCTION_FILENAME = 4,
};

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_BYTES = 2,
};

/* Added to zlib's window bits, this asks for gzip's header. */
#define GZIP_WRAPPER 16

/* In a sample: three field numbers, a length and two strings' numbers. */
#define MAX_TAG_BYTES 12

/* A zeroed one is empty. */
struct message {
    ARRAY(uint8_t) bytes;
    bool has_failed;
};

static void put_varint(struct message *message, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        message->has_failed |= !ARRAY_PUSH(&message->bytes, (uint8_t)(value | 0x80));
    message->has_failed |= !ARRAY_PUSH(&message->bytes, (uint8_t)value);
}

static void put_number(struct message *message, enum field field, uint64_t value)
{
    put_varint(message, field << 3 | WIRE_VARINT);
    put_varint(message, value);
}

static void put_bytes(struct message *message, enum field field, const uint8_t *bytes, size_t size)
{
    put_varint(message, field << 3 | WIRE_BYTES);
    put_varint(message, size);
    for (size_t i = 0; i < size; i++)
        message->has_failed |= !ARRAY_PUSH(&message->bytes, bytes[i]);
}

/* Frees `part`. */
static void put_message(struct message *message, enum field field, struct message *part)
{
    put_bytes(message, field, part->bytes.items, part->bytes.count);
    message->has_failed |= part->has_failed;
    free(part->bytes.items);
}

/* Strings, mappings and functions are numbered by one or two of the tree's texts. */
struct numbered {
    const char *first, *second;
    uint64_t number; /* from 1 */
};

struct encoder {
    struct message profile; /* the part that is not yet compressed */
    struct set strings, mappings, functions;
    z_stream gzip;
    FILE *file;
};

static void write_out(struct encoder *encoder, int flush)
{
    z_stream *gzip = &encoder->gzip;
    gzip->next_in = encoder->profile.bytes.items;
    gzip->avail_in = (uInt)encoder->profile.bytes.count;
    uint8_t chunk[BUFSIZ];
    do {
        gzip->next_out = chunk;
        gzip->avail_out = sizeof chunk;
        deflate(gzip, flush);
        fwrite(chunk, 1, sizeof chunk - gzip->avail_out, encoder->file);
    } while (gzip->avail_out == 0);
    gzip->next_out = NULL;
    encoder->profile.bytes.count = 0;
}

/* Sets *number. True if it is new, and the thing has yet to be written. */
static bool take_number(struct encoder *encoder, struct set *set, struct numbered key,
                        uint64_t *number)
{
    struct numbered *item = set_add(set, &key, offsetof(struct numbered, number), sizeof key);
    encoder->profile.has_failed |= !item;
    bool is_new = item && !item->number;
    if (is_new)
        item->number = set->count;
    *number = item ? item->number : 0;
    return is_new;
}

/* String 0 is the empty one. */
static uint64_t string_number(struct encoder *encoder, const char *text)
{
    uint64_t number = 0;
    if (*text && take_number(encoder, &encoder->strings, (struct numbered){.first = text}, &number))
        put_bytes(&encoder->profile, PROFILE_STRING, (const uint8_t *)text, strlen(text));
    return number;
}

/* A module, in which addresses are offsets. The flags keep pprof from looking for a binary. */
static uint64_t mapping_number(struct encoder *encoder, const struct profile_function *function)
{
    struct numbered key = {.first = function->module, .second = function->build_id};
    uint64_t number;
    if (take_number(encoder, &encoder->mappings, key, &number)) {
        struct message mapping = {0};
        put_number(&mapping, MAPPING_ID, number);
        put_number(&mapping, MAPPING_MEMORY_LIMIT, UINT32_MAX);
        put_number(&mapping, MAPPING_FILENAME, string_number(encoder, key.first));
        put_number(&mapping, MAPPING_BUILD_ID, string_number(encoder, key.second ?: ""));
        put_number(&mapping, MAPPING_HAS_FUNCTIONS, true);
        put_number(&mapping, MAPPING_HAS_FILENAMES, true);
        put_number(&mapping, MAPPING_HAS_LINE_NUMBERS, true);
        put_number(&mapping, MAPPING_HAS_INLINE_FRAMES, true);
        put_message(&encoder->profile, PROFILE_MAPPING, &mapping);
    }
    return number;
}

/* pprof gives each function one file, so one with lines from several files becomes several. */
static uint64_t function_number(struct encoder *encoder, struct profile_line line)
{
    struct numbered key = {.first = line.function->title, .second = line.file};
    uint64_t number;
    if (take_number(encoder, &encoder->functions, key, &number)) {
        struct message function = {0};
        put_number(&function, FUNCTION_ID, number);
        put_number(&function, FUNCTION_NAME, string_number(encoder, key.first));
        put_number(&function, FUNCTION_FILENAME, string_number(encoder, key.second));
        put_message(&encoder->profile, PROFILE_FUNCTION, &function);
    }
    return number;
}

static void put_location(struct encoder *encoder, const struct profile_location *location)
{
    struct message message = {0};
    put_number(&message, LOCATION_ID, location->number);
    if (location->function->kind == KIND_GUEST) {
        uint64_t mapping = mapping_number(encoder, location->function);
        put_number(&message, LOCATION_MAPPING_ID, mapping);
        put_number(&message, LOCATION_ADDRESS, location->offset);
    }
    for (size_t level = 0; level < location_depth(location); level++) {
        struct profile_line source = location_line(location, level);
        struct message line = {0};
        put_number(&line, LINE_FUNCTION_ID, function_number(encoder, source));
        put_number(&line, LINE_LINE, source.line);
        put_message(&message, LOCATION_LINE, &line);
    }
    put_message(&encoder->profile, PROFILE_LOCATION, &message);
    write_out(encoder, Z_NO_FLUSH);
}

static void put_sample(struct encoder *encoder, const struct profile_node *innermost,
                       uint64_t period_ns)
{
    struct message sample = {0}, locations = {0};
    for (const struct profile_node *node = innermost; node; node = node->parent) {
        const struct profile_function *function = node->location->function;
        if (function->kind != KIND_TAG) {
            put_varint(&locations, node->location->number);
            continue;
        }
        struct message label = {0};
        put_number(&label, LABEL_KEY, string_number(encoder, function->module));
        put_number(&label, LABEL_STRING, string_number(encoder, function->name));
        put_message(&sample, SAMPLE_LABEL, &label);
    }
    put_message(&sample, SAMPLE_LOCATION_ID, &locations);
    put_number(&sample, SAMPLE_VALUE, innermost->samples);
    put_number(&sample, SAMPLE_VALUE, innermost->samples * period_ns);
    put_message(&encoder->profile, PROFILE_SAMPLE, &sample);
    write_out(encoder, Z_NO_FLUSH);
}

static void put_value_type(struct encoder *encoder, enum field field, const char *type,
                           const char *unit)
{
    struct message message = {0};
    put_number(&message, VALUE_TYPE_TYPE, string_number(encoder, type));
    put_number(&message, VALUE_TYPE_UNIT, string_number(encoder, unit));
    put_message(&encoder->profile, field, &message);
}

static void put_profile(struct encoder *encoder, const struct profile_report *report)
{
    struct message *profile = &encoder->profile;
    const char *clock = report->is_wall ? "wall" : "cpu";
    uint64_t period_ns = NS_PER_S / report->hz;

    put_bytes(profile, PROFILE_STRING, NULL, 0);
    put_value_type(encoder, PROFILE_SAMPLE_TYPE, "samples", "count");
    put_value_type(encoder, PROFILE_SAMPLE_TYPE, clock, "nanoseconds");
    put_value_type(encoder, PROFILE_PERIOD_TYPE, clock, "nanoseconds");
    put_number(profile, PROFILE_PERIOD, period_ns);
    put_number(profile, PROFILE_TIME_NANOS, report->unix_ns - report->duration_ns);
    put_number(profile, PROFILE_DURATION_NANOS, report->duration_ns);
    put_number(profile, PROFILE_COMMENT, string_number(encoder, report->summary));

    const struct tree *tree = report->tree;
    for (size_t i = 0; i < tree->locations.count; i++) {
        const struct profile_location *location = tree->locations.items[i];
        if (location->function->kind != KIND_TAG)
            put_location(encoder, location);
    }
    for (size_t i = 0; i < tree->nodes.count; i++) {
        const struct profile_node *node = tree->nodes.items[i];
        if (node->samples)
            put_sample(encoder, node, period_ns);
    }
}

/* A sample holds only the number of each location, as a varint. */
static size_t pprof_price(const struct profile_location *location)
{
    if (location->function->kind == KIND_TAG)
        return MAX_TAG_BYTES;
    return 1 + (size_t)(63 - __builtin_clzll(location->number)) / 7;
}

tapvm_error *write_pprof(struct profile_report *report, FILE *file)
{
    tapvm_error *error = budget_fit_tree(report->tree, pprof_price, &report->left_out);
    if (error)
        return error;
    struct encoder encoder = {.file = file};
    if (deflateInit2(&encoder.gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER,
                     MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        return error_out_of_memory();
    put_profile(&encoder, report);
    write_out(&encoder, Z_FINISH);
    deflateEnd(&encoder.gzip);
    free(encoder.profile.bytes.items);
    set_clear(&encoder.strings);
    set_clear(&encoder.mappings);
    set_clear(&encoder.functions);
    return encoder.profile.has_failed ? error_out_of_memory() : NULL;
}
