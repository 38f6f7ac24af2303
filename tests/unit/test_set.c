/* The hash set behind histograms and profiles. */
#include "probes/base/set.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define MANY 10000

struct item {
    uint64_t key, value;
};

static void items_keep_their_places_and_order_as_the_set_grows(void **state)
{
    (void)state;
    static struct item *items[MANY];
    struct set set = {0};
    for (uint64_t i = 0; i < MANY; i++) {
        uint64_t key = i << 40;
        assert_null(set_find(&set, &key, sizeof key));
        items[i] = set_add(&set, &key, sizeof key, sizeof(struct item));
        assert_int_equal(items[i]->value, 0);
    }
    for (uint64_t i = 0; i < MANY; i++) {
        uint64_t key = i << 40;
        assert_ptr_equal(set_add(&set, &key, sizeof key, sizeof(struct item)), items[i]);
        assert_ptr_equal(set.list.items[i], items[i]);
    }
    assert_int_equal(set.list.count, MANY);
    set_clear(&set);
}

static void keys_that_differ_only_in_size_stay_apart(void **state)
{
    (void)state;
    static const char zeroes[40];
    struct set set = {0};
    for (size_t size = 0; size < sizeof zeroes; size++)
        assert_non_null(set_add(&set, zeroes, size, size + 1));
    assert_int_equal(set.list.count, sizeof zeroes);
    set_clear(&set);
}

static void a_full_set_finds_what_it_has_and_takes_no_more(void **state)
{
    (void)state;
    struct set set = {0};
    const char *first = set_add_within(&set, 1, "a", 1, 2);
    assert_string_equal(first, "a");
    assert_null(set_add_within(&set, 1, "b", 1, 2));
    assert_ptr_equal(set_add_within(&set, 1, "a", 1, 2), first);
    set_clear(&set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(items_keep_their_places_and_order_as_the_set_grows),
        cmocka_unit_test(keys_that_differ_only_in_size_stay_apart),
        cmocka_unit_test(a_full_set_finds_what_it_has_and_takes_no_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
