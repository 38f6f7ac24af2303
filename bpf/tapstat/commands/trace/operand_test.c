/* Parses tests of operands. A long double holds every i64, u64 and f64 exactly. */
#include "bpf/tapstat/commands/trace/operand_test.h"

#include "probes/base/error.h"
#include "probes/base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* An empty text leaves *number as it is. */
static bool read_number(const char *text, long double *number)
{
    size_t size = text_trim(&text, strlen(text));
    char *end = (char *)text;
    if (size > 0)
        *number = strtold(text, &end);
    return end == text + size;
}

static bool read_position(const char *text, uint32_t *position)
{
    long double number = NAN;
    if (!read_number(text, &number) || number != floorl(number) || number < 0 ||
        number >= ANY_OPERAND)
        return false;
    *position = (uint32_t)number;
    return true;
}

/* Cuts `text` at its first `separator`, and returns what follows that, or NULL. */
static char *split(char *text, const char *separator)
{
    char *place = strstr(text, separator);
    if (!place)
        return NULL;
    *place = '\0';
    return place + strlen(separator);
}

static bool read_bounds(char *text, long double *low, long double *high)
{
    const char *start = text;
    if (text_trim(&start, strlen(text)) == 0)
        return false;
    const char *high_text = split(text, "..");
    *low = -INFINITY;
    *high = INFINITY;
    return read_number(text, low) && read_number(high_text ? high_text : text, high) &&
           (!high_text || *low <= *high);
}

static uint64_t integer_bits(long double number)
{
    return number < 0 ? (uint64_t)(int64_t)number : (uint64_t)number;
}

/* Signed, as a trace prints them, unless a bound makes sense only unsigned, as 0xffffffff does. */
static struct key_range integer_range(long double low, long double high, uint64_t mask)
{
    long double largest = (long double)(mask >> 1);
    bool is_unsigned = low >= 0 && (low > largest || (high > largest && high <= mask));
    long double first = fmaxl(ceill(low), -largest - 1);
    long double last = fminl(floorl(high), is_unsigned ? mask : largest);
    if (isnan(low) || first > last)
        return (struct key_range){0};
    return (struct key_range){integer_bits(first), integer_bits(last - first), mask};
}

static uint64_t key_of_float(long double number, bool is_f64)
{
    tapvm_value value = {.i64 = 0};
    if (is_f64)
        value.f64 = (double)number;
    else
        value.f32 = (float)number;
    return float_key((uint64_t)value.i64, is_f64);
}

static struct key_range float_range(long double low, long double high, bool is_f64)
{
    uint64_t first = key_of_float(low, is_f64);
    return (struct key_range){first, key_of_float(high, is_f64) - first, UINT64_MAX};
}

static bool read_test(char *text, struct operand_test *test)
{
    char *bounds = split(text, "=");
    long double low, high;
    test->position = ANY_OPERAND;
    if ((bounds && !read_position(text, &test->position)) ||
        !read_bounds(bounds ? bounds : text, &low, &high))
        return false;
    test->ranges[TAPVM_I32] = integer_range(low, high, UINT32_MAX);
    test->ranges[TAPVM_I64] = integer_range(low, high, UINT64_MAX);
    test->ranges[TAPVM_F32] = float_range(low, high, false);
    test->ranges[TAPVM_F64] = float_range(low, high, true);
    return true;
}

tapvm_error *operand_test_parse(const char *text, struct operand_test *test)
{
    char *copy = strdup(text);
    if (!copy)
        return error_out_of_memory();
    bool is_good = read_test(copy, test);
    free(copy);
    if (is_good)
        return NULL;
    return usage_error("'%s' is not a value or a rising range, such as 0, nan, 1=-1, 10..20 or "
                       "0=0x10000..",
                       text);
}
