/* Short names fit bpftrace's strings and still tell functions apart. */
#include "probes/base/array.h"
#include "probes/base/text.h"
#include "probes/live/usdt/short_names.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define MOST 200

static struct tapvm_usdt_function functions[MOST];

static void assign(const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        functions[i] = (struct tapvm_usdt_function){.name = names[i],
                                                    .name_length = (unsigned)strlen(names[i])};
    assert_true(short_names_assign(functions, count));
}

static char *repeat(char *text, const char *piece, size_t times)
{
    char *end = text;
    *end = '\0';
    while (times--)
        end = stpcpy(end, piece);
    return text;
}

static void a_unique_name_of_63_bytes_is_unchanged(void **state)
{
    (void)state;
    char longest[64];
    const char *names[] = {"main", "", "{closure#0}", "c#", repeat(longest, "x", 63)};
    assign(names, COUNT_OF(names));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_string_equal(functions[i].short_name, names[i]);
}

static void duplicates_get_their_indices(void **state)
{
    (void)state;
    const char *names[] = {"parse", "main", "parse", "parse"};
    assign(names, COUNT_OF(names));
    assert_string_equal(functions[0].short_name, "parse#0");
    assert_string_equal(functions[1].short_name, "main");
    assert_string_equal(functions[2].short_name, "parse#2");
    assert_string_equal(functions[3].short_name, "parse#3");
}

static void a_name_cannot_pose_as_a_duplicate(void **state)
{
    (void)state;
    const char *names[] = {"f", "f", "f#1"};
    assign(names, COUNT_OF(names));
    assert_string_equal(functions[1].short_name, "f#1");
    assert_string_equal(functions[2].short_name, "f#1#2");
}

static void a_long_name_is_cut_between_characters_and_marked(void **state)
{
    (void)state;
    char plain[65];
    char wide[91];
    const char *names[] = {repeat(plain, "x", 64), repeat(wide, "語", 30)};
    assign(names, COUNT_OF(names));
    assert_memory_equal(functions[0].short_name, plain, 58);
    assert_string_equal(functions[0].short_name + 58, "...#0");
    assert_memory_equal(functions[1].short_name, wide, 57);
    assert_string_equal(functions[1].short_name + 57, "...#1");
}

static void random_lookalike_names_stay_distinct(void **state)
{
    (void)state;
    static const char *const pieces[] = {"#", "1", "2", "...", "語", "x"};
    static char texts[MOST][128];
    const char *names[MOST];
    unsigned seed = 1;
    for (int round = 0; round < 50; round++) {
        for (size_t i = 0; i < MOST; i++) {
            names[i] = repeat(texts[i], "x", rand_r(&seed) % 2 ? 0 : 55 + rand_r(&seed) % 8);
            char *end = strchr(texts[i], '\0');
            for (int count = rand_r(&seed) % 5; count > 0; count--)
                end = stpcpy(end, pieces[rand_r(&seed) % COUNT_OF(pieces)]);
        }
        assign(names, MOST);
        for (size_t i = 0; i < MOST; i++) {
            const char *name = functions[i].short_name;
            assert_int_equal(name[TAPVM_USDT_NAME_SIZE - 1], '\0');
            assert_true(text_is_utf8(name, strlen(name)));
            for (size_t j = 0; j < i; j++)
                assert_string_not_equal(name, functions[j].short_name);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_unique_name_of_63_bytes_is_unchanged),
        cmocka_unit_test(duplicates_get_their_indices),
        cmocka_unit_test(a_name_cannot_pose_as_a_duplicate),
        cmocka_unit_test(a_long_name_is_cut_between_characters_and_marked),
        cmocka_unit_test(random_lookalike_names_stay_distinct),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
