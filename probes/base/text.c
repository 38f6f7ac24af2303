/* Values and untrusted bytes as text that is safe on a terminal. */
#include "probes/base/text.h"

#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#define ESCAPE_SIZE (sizeof "\\xNN" - 1)

static bool is_continuation(uint8_t byte)
{
    return (byte & 0xc0) == 0x80;
}

size_t text_decode(const uint8_t *bytes, size_t available, uint32_t *character)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    uint8_t lead = bytes[0];
    *character = lead;
    if (lead < 0x80)
        return 1;
    size_t size = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (is_continuation(lead) || lead >= 0xf8 || size > available)
        return 0;
    uint32_t value = lead & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if (!is_continuation(bytes[i]))
            return 0;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    bool is_surrogate = value >= 0xd800 && value <= 0xdfff;
    if (value < smallest[size] || value > 0x10ffff || is_surrogate)
        return 0;
    *character = value;
    return size;
}

bool text_is_control(uint32_t character)
{
    switch (character) {
    case 0x00 ... 0x1f:
    case 0x7f ... 0x9f:
    case 0x061c:            /* Arabic letter mark */
    case 0x200e ... 0x200f: /* direction marks */
    case 0x2028 ... 0x202e: /* line separators, embeddings and overrides */
    case 0x2066 ... 0x2069: /* isolates */
        return true;
    default:
        return false;
    }
}

/* Returns the size of the printable form, and writes it unless `text` is NULL. */
static size_t escape(const uint8_t *bytes, size_t size, char *text)
{
    size_t written = 0;
    for (size_t at = 0; at < size;) {
        uint32_t character;
        size_t step = text_decode(bytes + at, size - at, &character);
        if (step && !text_is_control(character)) {
            if (text)
                memcpy(text + written, bytes + at, step);
            written += step;
            at += step;
            continue;
        }
        /* The rest of a longer control is invalid alone, so it is escaped in turn. */
        if (text)
            snprintf(text + written, ESCAPE_SIZE + 1, "\\x%02x", bytes[at]);
        written += ESCAPE_SIZE;
        at++;
    }
    return written;
}

char *text_printable(const void *bytes, size_t size)
{
    char *text = malloc(escape(bytes, size, NULL) + 1);
    if (text)
        text[escape(bytes, size, text)] = '\0';
    return text;
}

size_t text_fitting_size(const char *text, size_t limit)
{
    size_t size = strnlen(text, limit);
    while (size > 0 && is_continuation((uint8_t)text[size]))
        size--;
    return size;
}

bool text_is_utf8(const void *bytes, size_t size)
{
    for (size_t at = 0, step; at < size; at += step) {
        uint32_t character;
        step = text_decode((const uint8_t *)bytes + at, size - at, &character);
        if (!step)
            return false;
    }
    return true;
}

static locale_t utf8_locale;

static void load_utf8_locale(void)
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

static size_t character_width(uint32_t character)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (character < 0x80)
        return 1;
    pthread_once(&once, load_utf8_locale);
    locale_t previous = uselocale(utf8_locale);
    int width = wcwidth((wchar_t)character);
    uselocale(previous);
    return width < 0 ? 1 : (size_t)width;
}

size_t text_width(const char *text)
{
    size_t width = 0;
    for (size_t at = 0, size = strlen(text); at < size;) {
        uint32_t character;
        size_t step = text_decode((const uint8_t *)text + at, size - at, &character);
        width += step ? character_width(character) : 1;
        at += step ? step : 1;
    }
    return width;
}

int text_field_width(const char *text, size_t columns)
{
    size_t width = text_width(text);
    return width < columns ? (int)(strlen(text) + columns - width) : 0;
}

size_t text_trim(const char **text, size_t size)
{
    for (; size > 0 && isspace((unsigned char)**text); size--)
        ++*text;
    while (size > 0 && isspace((unsigned char)(*text)[size - 1]))
        size--;
    return size;
}

bool text_is_word(const char *text, size_t size, const char *word)
{
    size = text_trim(&text, size);
    return size == strlen(word) && strncasecmp(text, word, size) == 0;
}

char *text_underscored(char *to, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        char c = text[i];
        bool is_kept =
            (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.';
        bool continues_character = i > 0 && (c & 0xc0) == 0x80;
        if (!continues_character)
            *to++ = (char)(is_kept ? c : '_');
    }
    *to = '\0';
    return to;
}

const char *type_name(tapvm_type type)
{
    static const char *const names[] = {
        [TAPVM_I32] = "i32",
        [TAPVM_I64] = "i64",
        [TAPVM_F32] = "f32",
        [TAPVM_F64] = "f64",
        [TAPVM_V128] = "v128",
        [TAPVM_FUNCREF] = "funcref",
        [TAPVM_EXTERNREF] = "externref",
        [TAPVM_ANYREF] = "anyref",
        [TAPVM_EXNREF] = "exnref",
    };
    return type <= TAPVM_EXNREF ? names[type] : "unknown";
}

const char *tier_name(tapvm_tier tier)
{
    if (tier == TIER_SUSPENDED)
        return "suspended";
    return tier == TAPVM_COMPILED ? "compiled" : "interpreted";
}

/* Returns the thread's locale, for uselocale. glibc's "C" is a constant: nothing fails or leaks. */
static locale_t use_c_locale(void)
{
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

void text_format(char *text, size_t size, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    locale_t previous = use_c_locale();
    vsnprintf(text, size, format, arguments);
    uselocale(previous);
    va_end(arguments);
}

/* The fewest digits that read back as the same number. */
static void float_text(double number, bool is_single, char *text)
{
    int most = is_single ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG;
    locale_t previous = use_c_locale();
    for (int digits = is_single ? FLT_DIG : DBL_DIG; digits <= most; digits++) {
        snprintf(text, VALUE_TEXT_SIZE, "%.*g", digits, number);
        if (isnan(number) || (is_single ? strtof(text, NULL) : strtod(text, NULL)) == number)
            break;
    }
    uselocale(previous);
}

/* One 128-bit number, so the last lane comes first. */
static void vector_text(const uint8_t bytes[static 16], char *text)
{
    uint64_t halves[2];
    memcpy(halves, bytes, sizeof halves);
    snprintf(text, VALUE_TEXT_SIZE, "0x%016" PRIx64 "%016" PRIx64, halves[1], halves[0]);
}

char *value_text(const tapvm_value *value, char text[static VALUE_TEXT_SIZE])
{
    switch (value->type) {
    case TAPVM_I32:
        snprintf(text, VALUE_TEXT_SIZE, "%" PRId32, value->i32);
        break;
    case TAPVM_I64:
        snprintf(text, VALUE_TEXT_SIZE, "%" PRId64, value->i64);
        break;
    case TAPVM_F32:
        float_text(value->f32, true, text);
        break;
    case TAPVM_F64:
        float_text(value->f64, false, text);
        break;
    case TAPVM_V128:
        vector_text(value->v128, text);
        break;
    default:
        /* An address would differ between runs, and says nothing to a reader. */
        snprintf(text, VALUE_TEXT_SIZE, "%s", value->ref ? "ref" : "null");
    }
    return text;
}
