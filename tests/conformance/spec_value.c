/* Reads and compares the values of spec scripts, bit for bit. */
#include "tests/conformance/spec_value.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <tapvm/reference.h>

#include "probes/base/array.h"

static const struct scalar {
    const char *name;
    tapvm_type type;
    size_t size;
    uint64_t sign, canonical_nan;
} scalars[] = {
    {"i8", TAPVM_I32, 1, 0, 0},
    {"i16", TAPVM_I32, 2, 0, 0},
    {"i32", TAPVM_I32, 4, 0, 0},
    {"i64", TAPVM_I64, 8, 0, 0},
    {"f32", TAPVM_F32, 4, UINT64_C(1) << 31, 0x7fc00000},
    {"f64", TAPVM_F64, 8, UINT64_C(1) << 63, UINT64_C(0x7ff8) << 48},
};

const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static bool is_vector(const json_t *written)
{
    return strcmp(text_at(written, "type"), "v128") == 0;
}

/* A scalar counts as a value of one lane. */
static size_t lane_count(const json_t *written, const struct scalar *scalar)
{
    return is_vector(written) ? sizeof(((tapvm_value){0}).v128) / scalar->size : 1;
}

static const char *lane_text(const json_t *written, size_t lane)
{
    const char *text = json_string_value(json_array_get(json_object_get(written, "value"), lane));
    return text ? text : text_at(written, "value");
}

static const struct scalar *find_scalar(const json_t *written)
{
    const char *name = text_at(written, is_vector(written) ? "lane_type" : "type");
    for (size_t i = 0; i < COUNT_OF(scalars); i++)
        if (strcmp(scalars[i].name, name) == 0)
            return &scalars[i];
    return NULL;
}

static tapvm_error *unknown_type(const json_t *written)
{
    return tapvm_error_new(TAPVM_ERROR_USAGE, "unknown type '%s'", text_at(written, "type"));
}

/* One converter writes integers with a sign, and the other without. */
static uint64_t written_bits(const struct scalar *scalar, const char *text)
{
    return strtoull(text, NULL, 10) & (UINT64_MAX >> (64 - 8 * scalar->size));
}

static bool is_reference(const json_t *written)
{
    return strstr(text_at(written, "type"), "ref");
}

/* "refnull" is any null, and "nullfuncref" and its like have no other value. */
static bool is_null(const json_t *written)
{
    return strstr(text_at(written, "type"), "null") ||
           strcmp(text_at(written, "value"), "null") == 0;
}

static void *written_reference(const json_t *written)
{
    static uint64_t host_objects[256];
    size_t number = strtoul(text_at(written, "value"), NULL, 10);
    return is_null(written) ? NULL : &host_objects[number % COUNT_OF(host_objects)];
}

static bool is_host_reference(tapvm_store *store, const json_t *expected, tapvm_value value)
{
    tapvm_error *error = value.type == TAPVM_ANYREF ? tapvm_reference_convert(store, &value) : NULL;
    tapvm_error_free(error);
    return !error && value.ref == written_reference(expected);
}

static bool has_kind(const char *type, tapvm_reference_kind kind)
{
    bool is_i31 = kind == TAPVM_REFERENCE_I31, is_struct = kind == TAPVM_REFERENCE_STRUCT,
         is_array = kind == TAPVM_REFERENCE_ARRAY;
    if (strcmp(type, "eqref") == 0)
        return is_i31 || is_struct || is_array;
    return kind > TAPVM_REFERENCE_NULL && (strcmp(type, "i31ref") != 0 || is_i31) &&
           (strcmp(type, "structref") != 0 || is_struct) &&
           (strcmp(type, "arrayref") != 0 || is_array);
}

static bool reference_matches(tapvm_store *store, const json_t *expected, const tapvm_value *value)
{
    const char *type = text_at(expected, "type");
    if (value->type < TAPVM_FUNCREF)
        return false;
    if (strcmp(type, "refnull") != 0 &&
        ((strstr(type, "func") != NULL) != (value->type == TAPVM_FUNCREF) ||
         (strstr(type, "extern") != NULL) != (value->type == TAPVM_EXTERNREF)))
        return false;
    if (is_null(expected) || json_object_get(expected, "value"))
        return is_host_reference(store, expected, *value);
    return has_kind(type, tapvm_reference_kind_of(store, value));
}

tapvm_error *spec_value_parse(tapvm_store *store, const json_t *written, tapvm_type parameter,
                              tapvm_value *value)
{
    if (is_reference(written)) {
        bool is_any = parameter == TAPVM_ANYREF;
        *value = (tapvm_value){.type = is_any ? TAPVM_EXTERNREF : parameter,
                               .ref = written_reference(written)};
        return is_any ? tapvm_reference_convert(store, value) : NULL;
    }
    const struct scalar *scalar = find_scalar(written);
    if (!scalar)
        return unknown_type(written);
    *value = (tapvm_value){.type = is_vector(written) ? TAPVM_V128 : scalar->type};
    for (size_t lane = 0; lane < lane_count(written, scalar); lane++) {
        uint64_t bits = written_bits(scalar, lane_text(written, lane));
        memcpy(value->v128 + lane * scalar->size, &bits, scalar->size);
    }
    return NULL;
}

static bool bits_match(const struct scalar *scalar, const char *expected, uint64_t bits)
{
    if (strcmp(expected, "nan:canonical") == 0)
        return (bits & ~scalar->sign) == scalar->canonical_nan;
    if (strcmp(expected, "nan:arithmetic") == 0)
        return (bits & scalar->canonical_nan) == scalar->canonical_nan;
    return bits == written_bits(scalar, expected);
}

static tapvm_error *check_either(tapvm_store *store, const json_t *choices,
                                 const tapvm_value *value)
{
    for (size_t i = 0; i < json_array_size(choices); i++) {
        tapvm_error *error = spec_value_check(store, json_array_get(choices, i), value);
        if (!error)
            return NULL;
        tapvm_error_free(error);
    }
    return tapvm_error_new(TAPVM_ERROR_USAGE, "got none of the %zu results that are allowed",
                           json_array_size(choices));
}

tapvm_error *spec_value_check(tapvm_store *store, const json_t *expected, const tapvm_value *value)
{
    if (strcmp(text_at(expected, "type"), "either") == 0)
        return check_either(store, json_object_get(expected, "values"), value);
    if (is_reference(expected))
        return reference_matches(store, expected, value)
                   ? NULL
                   : tapvm_error_new(TAPVM_ERROR_USAGE, "expected %s %s, got %p of type %d",
                                     text_at(expected, "type"), text_at(expected, "value"),
                                     value->ref, value->type);
    const struct scalar *scalar = find_scalar(expected);
    if (!scalar)
        return unknown_type(expected);
    if (value->type != (is_vector(expected) ? TAPVM_V128 : scalar->type))
        return tapvm_error_new(TAPVM_ERROR_USAGE, "expected %s, got another type",
                               text_at(expected, "type"));
    for (size_t lane = 0; lane < lane_count(expected, scalar); lane++) {
        uint64_t bits = 0;
        memcpy(&bits, value->v128 + lane * scalar->size, scalar->size);
        if (!bits_match(scalar, lane_text(expected, lane), bits))
            return tapvm_error_new(TAPVM_ERROR_USAGE,
                                   "expected %s %s in lane %zu, got %" PRIu64 " (0x%" PRIx64 ")",
                                   scalar->name, lane_text(expected, lane), lane, bits, bits);
    }
    return NULL;
}
