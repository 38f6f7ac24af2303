/* Name filters and lists of groups. */
#include "probes/report/filter.h"
#include "probes/report/groups.h"
#include "tests/unit/support/rig.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool matches(const char *text, const char *name)
{
    struct filter *filter;
    assert_no_error(filter_parse(text, &filter));
    bool result = filter_matches(filter, name);
    filter_free(filter);
    return result;
}

static void items_are_trimmed_case_sensitive_substrings(void **state)
{
    (void)state;
    assert_true(matches("ars", "parse"));
    assert_true(matches(" lex ,, ars\r\n", "parse"));
    assert_true(matches("unsigned int", "f(unsigned int)"));
    assert_false(matches("Parse", "parse"));
}

static void a_filter_without_items_matches_everything(void **state)
{
    (void)state;
    assert_true(matches(NULL, "a") && matches("", "a") && matches(" , ,~,=", "a"));
}

static void an_exclusion_wins_and_alone_means_everything_else(void **state)
{
    (void)state;
    assert_false(matches("parse,~slow", "parse_slow"));
    assert_false(matches("~slow,=parse_slow", "parse_slow"));
    assert_false(matches("parse,~slow", "lex"));
    assert_true(matches("~slow", "lex"));
    assert_true(matches("~=parse", "parse_slow"));
    assert_false(matches("~ p*w", "parse_slow"));
}

static void a_whole_name_is_taken_literally(void **state)
{
    (void)state;
    assert_true(matches("=func[1]", "func[1]"));
    assert_false(matches("=parse", "parse_slow"));
    assert_true(matches("=operator*", "operator*"));
    assert_false(matches("=operator*", "operator+"));
}

static void a_backslash_escapes_but_a_shown_byte_can_be_pasted(void **state)
{
    (void)state;
    assert_true(matches("=max(int\\, int)", "max(int, int)"));
    assert_true(matches("\\~Widget", "Widget::~Widget()"));
    assert_false(matches("\\~Widget", "main"));
    assert_false(matches("a\\*", "ab"));
    assert_false(matches("a\\ ", "a"));
    assert_true(matches("=a\\x0ab", "a\\x0ab") && matches("=a\\\\x0ab", "a\\x0ab"));
    struct filter *filter;
    expect_failure(filter_parse("a\\", &filter), TAPVM_ERROR_USAGE, "backslash");
}

static bool matches_go(const char *text, const char *name, const char *source_name)
{
    struct filter *filter;
    assert_no_error(filter_parse(text, &filter));
    bool result = filter_matches_function(filter, name, source_name);
    filter_free(filter);
    return result;
}

static void a_go_method_is_matched_in_either_spelling_and_its_star_is_no_wildcard(void **state)
{
    (void)state;
    const char *texts[] = {"=main.(*Store).Book", "main.(*Store).*",     "(*Store).B",
                           "*(*Store)*",          "=main.__Store_.Book", "main.(*Sto*"};
    for (size_t i = 0; i < sizeof texts / sizeof texts[0]; i++) {
        assert_true(matches_go(texts[i], "main.__Store_.Book", "main.(*Store).Book"));
        assert_false(matches_go(texts[i], "main.__BookStore_.Book", "main.(*BookStore).Book"));
    }
    assert_true(matches_go("main.(*).Book", "main.__Store_.Book", "main.(*Store).Book"));
    assert_false(matches_go("Book,~(*Store)", "main.__Store_.Book", "main.(*Store).Book"));
    assert_false(matches_go("Book,~__Store_", "main.__Store_.Book", "main.(*Store).Book"));
    assert_true(matches("max(*int*)", "max(unsigned int, long)"));
}

static void type_arguments_choose_among_the_forms_of_a_generic_function(void **state)
{
    (void)state;
    const char *name = "main.Map_go.shape.int_go.shape.string_", *shown = "main.Map[...]";
    assert_true(matches_go("=main.Map[...]", name, shown));
    assert_true(matches_go("=main.Map[go.shape.int,go.shape.string]", name, shown));
    assert_true(matches_go("lex,main.Map[*int,*string],parse", name, shown));
    assert_false(matches_go("main.Map[*string,*int]", name, shown));
    assert_false(matches("main.Map[*]", name));
    assert_true(matches("func[1,parse", "parse") && matches("operator[],parse,a]", "parse"));
}

static void random_word(unsigned *seed, const char *alphabet, char word[static 8])
{
    size_t size = 1 + (size_t)rand_r(seed) % 7;
    for (size_t i = 0; i < size; i++)
        word[i] = alphabet[(size_t)rand_r(seed) % strlen(alphabet)];
    word[size] = '\0';
}

static bool libc_matches(const char *item, const char *name)
{
    return strchr(item, '*') ? fnmatch(item, name, 0) == 0 : strstr(name, item) != NULL;
}

static void random_filters_agree_with_fnmatch_and_strstr(void **state)
{
    (void)state;
    unsigned seed = 1, matched = 0;
    for (int round = 0; round < 50000; round++) {
        char first[8], second[8], excluded[8], name[8], text[40];
        random_word(&seed, "ab*", first);
        random_word(&seed, "ab*", second);
        random_word(&seed, "ab*", excluded);
        random_word(&seed, "ab", name);
        snprintf(text, sizeof text, "%s, ~%s ,%s", first, excluded, second);
        bool expected = (libc_matches(first, name) || libc_matches(second, name)) &&
                        !libc_matches(excluded, name);
        if (matches(text, name) != expected)
            fail_msg("'%s' is wrong about '%s'", text, name);
        matched += expected;
    }
    assert_in_range(matched, 5000, 45000);
}

static void any_name_is_matched_by_its_own_escaped_form(void **state)
{
    (void)state;
    unsigned seed = 2;
    for (int round = 0; round < 5000; round++) {
        char name[8], text[16] = "";
        random_word(&seed, "a ,*~=\\", name);
        for (size_t i = 0; name[i]; i++) {
            text[2 * i] = '\\';
            text[2 * i + 1] = name[i];
        }
        assert_true(matches(text, name));
        assert_false(matches(text, "b"));
    }
}

/* A matcher that backtracks would never finish this. */
static void a_glob_with_many_stars_does_not_backtrack(void **state)
{
    (void)state;
    static char name[100000], glob[400];
    memset(name, 'a', sizeof name - 1);
    for (size_t i = 0; i < sizeof glob - 2; i++)
        glob[i] = i % 2 ? '*' : 'a';
    assert_true(matches(glob, name));
    glob[sizeof glob - 2] = 'b';
    assert_false(matches(glob, name));
}

static void assert_warning(const char *text, const char *expected)
{
    const char *names[] = {"main", "parse_header", "parse", "parse", "sparse_sum", "parser", "lex"};
    struct filter *filter;
    assert_no_error(filter_parse(text, &filter));
    struct filter_survey survey = {.filter = filter};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        filter_survey_add(&survey, names[i]);
    tapvm_error *warning = filter_survey_finish(&survey, "function");
    assert_string_equal(warning ? tapvm_error_message(warning) : "", expected);
    tapvm_error_free(warning);
    filter_free(filter);
}

static void a_filter_that_matches_nothing_warns_with_the_nearest_names(void **state)
{
    (void)state;
    assert_warning("lex", "");
    assert_warning("MAIN", "no function matches the filter 'MAIN'; near names: 'main'");
    assert_warning("parze", "no function matches the filter 'parze'; near names: 'parse', "
                            "'parser', 'sparse_sum'");
    assert_warning("zzzz", "no function matches the filter 'zzzz'");
    assert_warning("~*", "no function matches the filter '~*'");
}

static void groups_keep_their_order_and_mistakes_are_named(void **state)
{
    (void)state;
    struct groups groups;
    assert_no_error(groups_parse(" Module ,, function,opcode", &groups));
    assert_int_equal(groups.count, 2);
    assert_true(groups.items[0] == GROUP_MODULE && groups.items[1] == GROUP_FUNCTION);
    expect_failure(groups_parse("func", &groups), TAPVM_ERROR_USAGE, "'func' is not a group");
    expect_failure(groups_parse("tier,tier", &groups), TAPVM_ERROR_USAGE, "twice");
    expect_failure(groups_parse("opcode,tier", &groups), TAPVM_ERROR_USAGE, "innermost");
}

static void repeated_filters_add_up_to_one_that_another_process_can_parse(void **state)
{
    (void)state;
    struct filter *filter = NULL;
    const char *texts[] = {"", "~slow", "=a\\,b", " , ", "back\\\\", "parse"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_no_error(filter_add(texts[i], &filter));
    expect_failure(filter_add("lex\\", &filter), TAPVM_ERROR_USAGE, "'lex\\' ends");
    const char *text = filter_text(filter);
    assert_string_equal(text, "~slow,=a\\,b,back\\\\,parse");
    assert_true(matches(text, "a,b") && matches(text, "back\\") && matches(text, "parse"));
    assert_false(matches(text, "parse_slow") || matches(text, "lex"));
    assert_true(filter_matches(filter, "parse") && !filter_matches(filter, "parse_slow"));
    filter_free(filter);
}

static void repeated_groups_add_up_and_each_keeps_its_first_place(void **state)
{
    (void)state;
    struct groups groups = {0};
    char text[GROUPS_TEXT_SIZE];
    assert_no_error(groups_add("tier,opcode", &groups));
    assert_no_error(groups_add(NULL, &groups));
    assert_no_error(groups_add("function,tier", &groups));
    assert_string_equal(groups_text(&groups, text), "tier,function");
    assert_no_error(groups_add("process,language,module,source,thread,tier,function", &groups));
    assert_string_equal(groups_text(&groups, text),
                        "tier,function,process,language,module,source,thread");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(items_are_trimmed_case_sensitive_substrings),
        cmocka_unit_test(a_filter_without_items_matches_everything),
        cmocka_unit_test(an_exclusion_wins_and_alone_means_everything_else),
        cmocka_unit_test(a_whole_name_is_taken_literally),
        cmocka_unit_test(a_backslash_escapes_but_a_shown_byte_can_be_pasted),
        cmocka_unit_test(a_go_method_is_matched_in_either_spelling_and_its_star_is_no_wildcard),
        cmocka_unit_test(type_arguments_choose_among_the_forms_of_a_generic_function),
        cmocka_unit_test(random_filters_agree_with_fnmatch_and_strstr),
        cmocka_unit_test(any_name_is_matched_by_its_own_escaped_form),
        cmocka_unit_test(a_glob_with_many_stars_does_not_backtrack),
        cmocka_unit_test(a_filter_that_matches_nothing_warns_with_the_nearest_names),
        cmocka_unit_test(groups_keep_their_order_and_mistakes_are_named),
        cmocka_unit_test(repeated_filters_add_up_to_one_that_another_process_can_parse),
        cmocka_unit_test(repeated_groups_add_up_and_each_keeps_its_first_place),
    };
    return cmocka_run_group_tests_name("filter", tests, NULL, NULL);
}
