/* Reads the arguments of --invoke. */
#include "vm/cli/values/value_parse.h"

#include "probes/base/error.h"
#include "probes/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef unsigned __int128 uint128;

enum reading {
    READ,
    MISSPELT,
    OUT_OF_RANGE,
};

/* A leading zero does not mean octal, as it would to strtol. */
static enum reading read_integer(const char *text, const char *end, size_t bytes, void *result)
{
    static const char digits[] = "0123456789abcdef";
    bool is_negative = *text == '-';
    text += is_negative || *text == '+';
    unsigned base = strncasecmp(text, "0x", 2) == 0 ? 16 : 10;
    text += base == 16 ? 2 : 0;
    if (text >= end)
        return MISSPELT;
    uint128 largest = ~(uint128)0 >> (128 - 8 * bytes), magnitude = 0;
    uint128 limit = is_negative ? largest / 2 + 1 : largest;
    for (; text < end; text++) {
        const char *found = memchr(digits, tolower((unsigned char)*text), base);
        if (!found)
            return MISSPELT;
        unsigned digit = (unsigned)(found - digits);
        if (magnitude > (limit - digit) / base)
            return OUT_OF_RANGE;
        magnitude = magnitude * base + digit;
    }
    uint128 bits = is_negative ? -magnitude : magnitude;
    memcpy(result, &bits, bytes); /* little-endian */
    return READ;
}

static enum reading read_float(const char *text, const char *end, tapvm_value *value)
{
    char *stop;
    errno = 0;
    double number = value->type == TAPVM_F32 ? (value->f32 = strtof(text, &stop))
                                             : (value->f64 = strtod(text, &stop));
    if (stop == text || stop != end)
        return MISSPELT;
    return errno == ERANGE && isinf(number) ? OUT_OF_RANGE : READ;
}

static enum reading read_value(const char *text, const char *end, tapvm_value *value)
{
    switch (value->type) {
    case TAPVM_I32:
        return read_integer(text, end, sizeof value->i32, &value->i32);
    case TAPVM_I64:
        return read_integer(text, end, sizeof value->i64, &value->i64);
    case TAPVM_V128:
        return read_integer(text, end, sizeof value->v128, value->v128);
    case TAPVM_F32:
    case TAPVM_F64:
        return read_float(text, end, value);
    default:
        value->ref = NULL;
        return text_is_word(text, (size_t)(end - text), "null") ? READ : MISSPELT;
    }
}

static const char *spelling_of(tapvm_type type)
{
    if (type == TAPVM_F32 || type == TAPVM_F64)
        return "a number such as 1.5, 2e-3, inf or nan";
    if (type >= TAPVM_FUNCREF)
        return "null";
    return "a whole number such as -7 or 0xff";
}

tapvm_error *value_parse(const char *text, tapvm_type type, tapvm_value *value)
{
    size_t size = text_trim(&text, strlen(text));
    *value = (tapvm_value){.type = type};
    enum reading reading = read_value(text, text + size, value);
    if (reading == MISSPELT)
        return usage_error("'%s' is no %s: write %s", text, type_name(type), spelling_of(type));
    if (reading == OUT_OF_RANGE)
        return usage_error("'%s' is out of range for %s", text, type_name(type));
    return NULL;
}
