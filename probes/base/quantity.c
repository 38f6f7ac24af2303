/* Durations, sizes and counts, as people type and read them. */
#include "probes/base/quantity.h"

#include "probes/base/clock.h"
#include "probes/base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)
#define NS_PER_MINUTE (60 * NS_PER_S)
#define NS_PER_HOUR (60 * NS_PER_MINUTE)
#define NS_PER_DAY (24 * NS_PER_HOUR)

struct unit {
    const char *name; /* NULL ends a list */
    uint64_t scale;
};

struct quantity {
    const char *noun;
    const char *advice;
    bool allows_fraction;
    bool allows_sum;            /* of terms whose units descend, as in "1m30s" */
    const struct unit *printed; /* ascending */
    const struct unit *aliases; /* accepted as well */
};

static const struct quantity durations = {
    .noun = "duration",
    .advice = "write a number and ms, s, m, h or d, as in 1.5s or 1m30s",
    .allows_fraction = true,
    .allows_sum = true,
    .printed = (const struct unit[]){{"ns", 1},
                                     {"us", 1000},
                                     {"ms", NS_PER_MS},
                                     {"s", NS_PER_S},
                                     {"min", NS_PER_MINUTE},
                                     {"h", NS_PER_HOUR},
                                     {"d", NS_PER_DAY},
                                     {0}},
    .aliases = (const struct unit[]){{"", NS_PER_S}, {"sec", NS_PER_S}, {"m", NS_PER_MINUTE}, {0}},
};

static const struct quantity sizes = {
    .noun = "size",
    .advice = "write a number of bytes, or a number and K, M or G, as in 64M",
    .allows_fraction = true,
    .printed = (const struct unit[]){{"B", 1}, {"KiB", KIB}, {"MiB", MIB}, {"GiB", GIB}, {0}},
    .aliases = (const struct unit[]){{"", 1},
                                     {"K", KIB},
                                     {"KB", KIB},
                                     {"Ki", KIB},
                                     {"M", MIB},
                                     {"MB", MIB},
                                     {"Mi", MIB},
                                     {"G", GIB},
                                     {"GB", GIB},
                                     {"Gi", GIB},
                                     {0}},
};

static const struct quantity counts = {
    .noun = "count",
    .advice = "write a whole number, as in 100",
    .printed = (const struct unit[]){{"", 1}, {0}},
    .aliases = (const struct unit[]){{0}},
};

/* whole + numerator / denominator */
struct decimal {
    unsigned __int128 whole; /* stops growing once it is past 64 bits */
    uint64_t numerator, denominator;
};

/* Returns what follows the number, or NULL if there is no digit. */
static const char *read_decimal(const char *text, bool allows_fraction, struct decimal *number)
{
    bool has_digit = false;
    *number = (struct decimal){.denominator = 1};
    for (; isdigit((unsigned char)*text); text++, has_digit = true)
        if (number->whole <= UINT64_MAX)
            number->whole = number->whole * 10 + (unsigned)(*text - '0');
    if (*text == '.' && allows_fraction) {
        for (text++; isdigit((unsigned char)*text); text++, has_digit = true) {
            if (number->denominator > UINT64_MAX / 10)
                continue;
            number->numerator = number->numerator * 10 + (unsigned)(*text - '0');
            number->denominator *= 10;
        }
    }
    return has_digit ? text : NULL;
}

static const struct unit *find_unit(const struct unit *units, const char *name, size_t size)
{
    for (; units->name; units++)
        if (text_is_word(name, size, units->name))
            return units;
    return NULL;
}

/* Adds a number with its unit to `sum`, and moves past them. NULL if they are not there. */
static const struct unit *read_term(const struct quantity *quantity, const char **text,
                                    unsigned __int128 *sum)
{
    struct decimal number;
    const char *name = read_decimal(*text, quantity->allows_fraction, &number);
    if (!name)
        return NULL;
    size_t size = strcspn(name, ".0123456789");
    const struct unit *unit = find_unit(quantity->printed, name, size);
    if (!unit)
        unit = find_unit(quantity->aliases, name, size);
    if (!unit)
        return NULL;
    unsigned __int128 fraction = (unsigned __int128)number.numerator * unit->scale;
    *sum += number.whole * unit->scale + fraction / number.denominator;
    *text = name + size;
    return unit;
}

static tapvm_error *parse(const struct quantity *quantity, const char *text, uint64_t *result)
{
    text_trim(&text, strlen(text));
    const char *rest = text;
    unsigned __int128 value = 0;
    const struct unit *unit = read_term(quantity, &rest, &value);
    /* In a sum every term names its unit: "1h30" could mean minutes or seconds. */
    while (unit && *rest) {
        const struct unit *next =
            quantity->allows_sum && *unit->name ? read_term(quantity, &rest, &value) : NULL;
        unit = next && *next->name && next->scale < unit->scale ? next : NULL;
    }
    if (!unit)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "'%s' is not a %s: %s", text, quantity->noun,
                               quantity->advice);
    if (value > UINT64_MAX)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "'%s' is too large a %s", text, quantity->noun);
    *result = (uint64_t)value;
    return NULL;
}

tapvm_error *duration_parse(const char *text, uint64_t *duration_ns)
{
    return parse(&durations, text, duration_ns);
}

tapvm_error *size_parse(const char *text, uint64_t *bytes)
{
    return parse(&sizes, text, bytes);
}

tapvm_error *count_parse(const char *text, uint64_t *count)
{
    return parse(&counts, text, count);
}

static char *format(const struct quantity *quantity, uint64_t amount, char *text)
{
    const struct unit *unit = quantity->printed;
    /* What would round to "1000 ms" is "1 s". */
    while (unit[1].name && amount >= unit[1].scale - unit[1].scale / 2000)
        unit++;
    double value = (double)amount / (double)unit->scale;
    if (value >= 100)
        snprintf(text, QUANTITY_TEXT_SIZE, "%.0f %s", value, unit->name);
    else
        text_format(text, QUANTITY_TEXT_SIZE, "%.3g %s", value, unit->name);
    return text;
}

char *duration_text(uint64_t duration_ns, char text[static QUANTITY_TEXT_SIZE])
{
    return format(&durations, duration_ns, text);
}

char *size_text(uint64_t bytes, char text[static QUANTITY_TEXT_SIZE])
{
    return format(&sizes, bytes, text);
}

char *count_text(uint64_t count, char text[static QUANTITY_TEXT_SIZE])
{
    char digits[QUANTITY_TEXT_SIZE];
    int size = snprintf(digits, sizeof digits, "%" PRIu64, count);
    char *end = text;
    for (int i = 0; i < size; i++) {
        if (i > 0 && (size - i) % 3 == 0)
            *end++ = ',';
        *end++ = digits[i];
    }
    *end = '\0';
    return text;
}
