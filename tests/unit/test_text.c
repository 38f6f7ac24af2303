/* Untrusted bytes and values as text. */
#include "probes/base/quantity.h"
#include "probes/base/text.h"
#include "tests/unit/support/rig.h"

#include <jansson.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void assert_printable(const char *bytes, size_t size, const char *expected)
{
    char *text = text_printable(bytes, size);
    assert_string_equal(text, expected);
    free(text);
}

#define ASSERT_PRINTABLE(bytes, expected) assert_printable(bytes, sizeof(bytes) - 1, expected)

static void ordinary_text_in_any_script_is_left_alone(void **state)
{
    (void)state;
    ASSERT_PRINTABLE("", "");
    ASSERT_PRINTABLE("a \"b\" \\ é 関数 🦀", "a \"b\" \\ é 関数 🦀");
}

static void controls_are_escaped(void **state)
{
    (void)state;
    ASSERT_PRINTABLE("a\0b\n\x1b[2J\x7f", "a\\x00b\\x0a\\x1b[2J\\x7f");
    ASSERT_PRINTABLE("\xc2\x9b", "\\xc2\\x9b");
    ASSERT_PRINTABLE("\xe2\x80\xa8", "\\xe2\\x80\\xa8");
    ASSERT_PRINTABLE("\xe2\x80\xae!\xe2\x80\xac", "\\xe2\\x80\\xae!\\xe2\\x80\\xac");
    ASSERT_PRINTABLE("\xe2\x81\xa6!\xe2\x81\xa9", "\\xe2\\x81\\xa6!\\xe2\\x81\\xa9");
}

static void invalid_utf8_is_escaped(void **state)
{
    (void)state;
    ASSERT_PRINTABLE("\xc0\xaf", "\\xc0\\xaf");                       /* overlong */
    ASSERT_PRINTABLE("\xed\xa0\x80", "\\xed\\xa0\\x80");              /* a surrogate */
    ASSERT_PRINTABLE("\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80");     /* past the last character */
    ASSERT_PRINTABLE("\xe9\x96関\xe9\x96", "\\xe9\\x96関\\xe9\\x96"); /* cut short */
}

static bool jansson_takes(const char *bytes, size_t size)
{
    json_t *string = json_stringn(bytes, size);
    json_decref(string);
    return string != NULL;
}

static void any_bytes_become_valid_stable_text_that_can_be_cut_safely(void **state)
{
    (void)state;
    static const char alphabet[] =
        "a\0\n\x7f\x80\x8f\x90\x9f\xa0\xae\xbf\xc0\xc2\xe0\xe2\xed\xf0\xf4\xff";
    unsigned seed = 1;
    for (int round = 0; round < 50000; round++) {
        char bytes[8];
        size_t size = (size_t)rand_r(&seed) % sizeof bytes;
        for (size_t i = 0; i < size; i++)
            bytes[i] = alphabet[(size_t)rand_r(&seed) % (sizeof alphabet - 1)];
        assert_int_equal(text_is_utf8(bytes, size), jansson_takes(bytes, size));

        char *text = text_printable(bytes, size);
        assert_true(jansson_takes(text, strlen(text)));
        assert_null(strpbrk(text, "\n\x7f"));
        assert_printable(text, strlen(text), text);
        size_t limit = (size_t)rand_r(&seed) % (strlen(text) + 1);
        size_t fitting = text_fitting_size(text, limit);
        assert_true(fitting <= limit && fitting + 3 >= limit && jansson_takes(text, fitting));
        free(text);
    }
}

static void width_is_counted_in_terminal_columns(void **state)
{
    (void)state;
    assert_int_equal(text_width("abc"), 3);
    assert_int_equal(text_width("関数"), 4);
    assert_int_equal(text_width("e\xcc\x81"), 1);
    char padded[32];
    snprintf(padded, sizeof padded, "%-*s|", text_field_width("関数", 6), "関数");
    assert_string_equal(padded, "関数  |");
}

static void values_are_written_plainly(void **state)
{
    (void)state;
    const struct {
        tapvm_value value;
        const char *text;
    } cases[] = {
        {{TAPVM_I32, .i32 = -1}, "-1"},
        {{TAPVM_I64, .i64 = INT64_MIN}, "-9223372036854775808"},
        {{TAPVM_F32, .f32 = 0.1F}, "0.1"},
        {{TAPVM_F64, .f64 = 0.1 + 0.2}, "0.30000000000000004"},
        {{TAPVM_F64, .f64 = -0.0}, "-0"},
        {{TAPVM_F64, .f64 = NAN}, "nan"},
        {{TAPVM_F32, .f32 = -INFINITY}, "-inf"},
        {{TAPVM_V128, .v128 = {1, [15] = 0xff}}, "0xff000000000000000000000000000001"},
        {{TAPVM_FUNCREF, .ref = NULL}, "null"},
        {{TAPVM_EXTERNREF, .ref = &state}, "ref"},
    };
    char text[VALUE_TEXT_SIZE];
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(value_text(&cases[i].value, text), cases[i].text);
}

static void floats_read_back_exactly(void **state)
{
    (void)state;
    unsigned short seed[3] = {1, 2, 3};
    char text[VALUE_TEXT_SIZE];
    for (int round = 0; round < 5000; round++) {
        tapvm_value single = {TAPVM_F32, .i32 = (int32_t)jrand48(seed)};
        tapvm_value wide = {TAPVM_F64, .i64 = jrand48(seed) * (INT64_C(1) << 32) + nrand48(seed)};
        assert_true(isnan(single.f32) || strtof(value_text(&single, text), NULL) == single.f32);
        assert_true(isnan(wide.f64) || strtod(value_text(&wide, text), NULL) == wide.f64);
    }
}

static void run_quietly(const char *const *argv)
{
    size_t size;
    free(run_filter(argv, "", &size));
}

static void fractions_have_a_point_in_a_locale_that_writes_a_comma(void **state)
{
    (void)state;
    char directory[] = "/tmp/tapvm-locale-XXXXXX";
    char path[sizeof directory + sizeof "/de_DE"];
    assert_non_null(mkdtemp(directory));
    snprintf(path, sizeof path, "%s/de_DE", directory);
    run_quietly((const char *[]){"localedef", "-i", "de_DE", "-f", "ISO-8859-1", path, NULL});
    setenv("LOCPATH", directory, 1);
    const char *locale = setlocale(LC_NUMERIC, "de_DE");
    run_quietly((const char *[]){"rm", "-r", directory, NULL});
    assert_non_null(locale);

    char text[VALUE_TEXT_SIZE];
    assert_string_equal(value_text(&(tapvm_value){TAPVM_F32, .f32 = 0.1F}, text), "0.1");
    assert_string_equal(value_text(&(tapvm_value){TAPVM_F64, .f64 = -2.5}, text), "-2.5");
    assert_string_equal(duration_text(1500000, text), "1.5 ms");
    snprintf(text, sizeof text, "%.1f", 0.5);
    assert_string_equal(text, "0,5");
    assert_non_null(setlocale(LC_NUMERIC, "C"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_text_in_any_script_is_left_alone),
        cmocka_unit_test(controls_are_escaped),
        cmocka_unit_test(invalid_utf8_is_escaped),
        cmocka_unit_test(any_bytes_become_valid_stable_text_that_can_be_cut_safely),
        cmocka_unit_test(width_is_counted_in_terminal_columns),
        cmocka_unit_test(values_are_written_plainly),
        cmocka_unit_test(floats_read_back_exactly),
        cmocka_unit_test(fractions_have_a_point_in_a_locale_that_writes_a_comma),
    };
    return cmocka_run_group_tests_name("text", tests, NULL, NULL);
}
