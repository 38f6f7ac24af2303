/* Durations, sizes, counts and addresses, as people type and read them. */
#include "probes/base/clock.h"
#include "probes/base/quantity.h"
#include "probes/command/address.h"
#include "tests/unit/support/rig.h"

#include <unistd.h>

typedef tapvm_error *parser(const char *text, uint64_t *value);

static uint64_t parsed(parser *parse, const char *text)
{
    uint64_t value = 0;
    assert_no_error(parse(text, &value));
    return value;
}

static void assert_refused(parser *parse, const char *text, const char *reason)
{
    uint64_t value;
    expect_failure(parse(text, &value), TAPVM_ERROR_USAGE, reason);
}

static void durations_are_read_in_every_unit_and_spelling(void **state)
{
    (void)state;
    assert_int_equal(parsed(duration_parse, "250ms"), 250 * NS_PER_MS);
    assert_int_equal(parsed(duration_parse, "3"), 3 * NS_PER_S);
    assert_int_equal(parsed(duration_parse, " 1.5 S\r\n"), 1500 * NS_PER_MS);
    assert_int_equal(parsed(duration_parse, ".1"), 100 * NS_PER_MS);
    assert_int_equal(parsed(duration_parse, "2m"), 120 * NS_PER_S);
    assert_int_equal(parsed(duration_parse, "1h"), 3600 * NS_PER_S);
    assert_int_equal(parsed(duration_parse, "0.5d"), 43200 * NS_PER_S);
    assert_int_equal(parsed(duration_parse, "7us"), 7000);
    assert_int_equal(parsed(duration_parse, "1m30s"), 90 * NS_PER_S);
    assert_int_equal(parsed(duration_parse, " 1H 2 min 0.5s 1ms\r\n"), 3720501 * NS_PER_MS);
    const char *unclear[] = {"1h30", "30s1m", "1m1m", "1 30s", "1m30x", "1m-30s", "1m."};
    for (size_t i = 0; i < COUNT_OF(unclear); i++)
        assert_refused(duration_parse, unclear[i], "1m30s");
    assert_refused(size_parse, "1G1M", "is not a size");
    assert_int_equal(parsed(duration_parse, "1.0000000000000000000000000001s"), NS_PER_S);
}

static void sizes_are_powers_of_1024_however_they_are_spelt(void **state)
{
    (void)state;
    const char *spellings[] = {"64M",  "64m",    "64MB",     "64 MiB",
                               "64Mi", "65536K", "67108864", "0.0625G"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        assert_int_equal(parsed(size_parse, spellings[i]), 64 << 20);
}

static void what_is_not_a_quantity_is_refused_with_advice(void **state)
{
    (void)state;
    const char *texts[] = {"",    " ",   ".",    "s",     "-1",       "1e3",
                           "1,5", "1 2", "0x10", "1.2.3", "5 parsecs"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_refused(duration_parse, texts[i], "as in 1.5s");
        assert_refused(size_parse, texts[i], "as in 64M");
        assert_refused(count_parse, texts[i], "whole number");
    }
    assert_refused(count_parse, "1.5", "'1.5' is not a count");
}

static void overflow_is_refused_at_the_exact_edge(void **state)
{
    (void)state;
    assert_int_equal(parsed(count_parse, "18446744073709551615"), UINT64_MAX);
    assert_refused(count_parse, "18446744073709551616", "too large");
    assert_refused(size_parse, "17179869184G", "too large");
    assert_refused(duration_parse, "999999999999999999999999999999999999999999999d", "too large");
}

static void quantities_are_written_for_people(void **state)
{
    (void)state;
    char text[QUANTITY_TEXT_SIZE];
    assert_string_equal(duration_text(0, text), "0 ns");
    assert_string_equal(duration_text(1500000, text), "1.5 ms");
    assert_string_equal(duration_text(90 * NS_PER_S, text), "1.5 min");
    assert_string_equal(size_text(1023, text), "1023 B");
    assert_string_equal(size_text(64 << 20, text), "64 MiB");
    assert_string_equal(count_text(999, text), "999");
    assert_string_equal(count_text(UINT64_MAX, text), "18,446,744,073,709,551,615");
}

static void assert_address(const char *typed, const char *expected)
{
    struct address address;
    char text[ADDRESS_TEXT_SIZE];
    assert_no_error(address_parse(typed, &address));
    assert_string_equal(address_text(&address, text), expected);
}

static void an_address_needs_both_a_host_and_a_port(void **state)
{
    (void)state;
    assert_address(" 127.0.0.1:80 ", "127.0.0.1:80");
    assert_address("LocalHost:65535", "127.0.0.1:65535");
    assert_address("[::1]:0", "[::1]:0");
    struct address address;
    expect_failure(address_parse("8080", &address), TAPVM_ERROR_USAGE, "ADDR:PORT");
    expect_failure(address_parse(":8080", &address), TAPVM_ERROR_USAGE, "IP address");
    expect_failure(address_parse("::1:80", &address), TAPVM_ERROR_USAGE, "[::1]");
    expect_failure(address_parse("127.0.0.1:65536", &address), TAPVM_ERROR_USAGE, "port");
}

static void a_listener_learns_its_port_and_a_second_one_is_refused(void **state)
{
    (void)state;
    struct address address;
    int first = -1, second = -1;
    assert_no_error(address_parse("127.0.0.1:0", &address));
    assert_no_error(address_listen(&address, &first));
    assert_int_not_equal(address_port(&address), 0);
    expect_failure(address_listen(&address, &second), TAPVM_ERROR_SYSTEM, "already in use");
    close(first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_read_in_every_unit_and_spelling),
        cmocka_unit_test(sizes_are_powers_of_1024_however_they_are_spelt),
        cmocka_unit_test(what_is_not_a_quantity_is_refused_with_advice),
        cmocka_unit_test(overflow_is_refused_at_the_exact_edge),
        cmocka_unit_test(quantities_are_written_for_people),
        cmocka_unit_test(an_address_needs_both_a_host_and_a_port),
        cmocka_unit_test(a_listener_learns_its_port_and_a_second_one_is_refused),
    };
    return cmocka_run_group_tests_name("quantity", tests, NULL, NULL);
}
