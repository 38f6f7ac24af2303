/* The hash set, its hash, and interned strings. */
#include "probes/base/intern.h"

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
        assert_ptr_equal(set.items[i], items[i]);
    }
    assert_int_equal(set.count, MANY);
    set_clear(&set);
}

static void keys_that_differ_only_in_size_stay_apart(void **state)
{
    (void)state;
    static const char zeroes[40];
    struct set set = {0};
    for (size_t size = 0; size < sizeof zeroes; size++)
        assert_non_null(set_add(&set, zeroes, size, size + 1));
    assert_int_equal(set.count, sizeof zeroes);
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

static int largest_first(const void *left, const void *right)
{
    const struct item *a = *(void *const *)left, *b = *(void *const *)right;
    return ASCENDING(b->key, a->key);
}

static void removing_items_leaves_the_others_even_after_a_sort(void **state)
{
    (void)state;
    struct set set = {0};
    for (uint64_t key = 0; key < MANY; key++)
        assert_non_null(set_add(&set, &key, sizeof key, sizeof(struct item)));
    ARRAY_SORT(&set, largest_first);
    for (size_t i = set.count; i-- > 0;)
        if (((struct item *)set.items[i])->key % 2)
            set_remove(&set, set.items[i]);
    assert_int_equal(set.count, MANY / 2);
    for (uint64_t key = 0; key < MANY; key++) {
        const struct item *item = set_find(&set, &key, sizeof key);
        assert_int_equal(item == NULL, key % 2);
        if (item)
            set_remove(&set, item);
    }
    assert_int_equal(set.count, 0);
    assert_int_equal(set.bytes, 0);
    set_clear(&set);
}

static void a_string_stays_until_its_last_use_is_released(void **state)
{
    (void)state;
    struct set strings = {0};
    const char *copy = intern(&strings, "main");
    assert_ptr_equal(intern_printable(&strings, "main", 0), copy);
    assert_null(intern_printable(&strings, "init", strlen("init")));
    set_release(&strings, copy);
    assert_string_equal(set_find(&strings, "main", strlen("main")), "main");
    set_release(&strings, copy);
    assert_int_equal(strings.count, 0);
    assert_null(strchr(intern_printable(&strings, "\033[2J", SIZE_MAX), '\033'));
    set_clear(&strings);
}

/* A search passes at most this many slots. Chance gives about 25 for MANY keys. */
static size_t longest_run(const struct set *set)
{
    size_t longest = 0;
    for (size_t i = 0, run = 0; i < set->slot_count; i++) {
        run = set->slots[i] ? run + 1 : 0;
        longest = run > longest ? run : longest;
    }
    return longest;
}

/* Fibonacci hashing puts all of these numbers in the same few slots. */
static void keys_that_defeat_a_fixed_multiplier_are_spread(void **state)
{
    (void)state;
    struct set set = {0};
    for (uint32_t key = 0; set.count < MANY; key++)
        if ((key * UINT64_C(0x9e3779b97f4a7c15) >> 32 & 0x7fff) < 64)
            assert_non_null(set_add(&set, &key, sizeof key, sizeof key));
    assert_in_range(longest_run(&set), 1, 200);
    set_clear(&set);
}

/* In a chain of folded products with a known factor, the second word can undo the first. */
static void keys_whose_words_cancel_are_spread(void **state)
{
    (void)state;
    const uint64_t factor = UINT64_C(0x9e3779b97f4a7c15);
    struct set set = {0};
    for (uint64_t i = 0; i < MANY; i++) {
        unsigned __int128 product = (unsigned __int128)((factor + 16) ^ i) * factor;
        uint64_t key[2] = {i, (uint64_t)product ^ (uint64_t)(product >> 64)};
        assert_non_null(set_add(&set, key, sizeof key, sizeof key));
    }
    assert_in_range(longest_run(&set), 1, 200);
    set_clear(&set);
}

/* In XXH3, a word that equals the secret's multiplies the next by zero. This is the public one. */
static void keys_that_defeat_the_public_secret_are_spread(void **state)
{
    (void)state;
    struct set set = {0};
    for (uint64_t i = 0; i < MANY; i++) {
        uint64_t key[4] = {UINT64_C(0xbe4ba423396cfeb8), i};
        assert_non_null(set_add(&set, key, sizeof key, sizeof key));
    }
    assert_in_range(longest_run(&set), 1, 200);
    set_clear(&set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(items_keep_their_places_and_order_as_the_set_grows),
        cmocka_unit_test(keys_that_differ_only_in_size_stay_apart),
        cmocka_unit_test(a_full_set_finds_what_it_has_and_takes_no_more),
        cmocka_unit_test(removing_items_leaves_the_others_even_after_a_sort),
        cmocka_unit_test(a_string_stays_until_its_last_use_is_released),
        cmocka_unit_test(keys_that_defeat_a_fixed_multiplier_are_spread),
        cmocka_unit_test(keys_whose_words_cancel_are_spread),
        cmocka_unit_test(keys_that_defeat_the_public_secret_are_spread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
