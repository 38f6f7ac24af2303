/* The buckets of tapstat's histograms, which the kernel side computes with the same code. */
#include "bpf/programs/log2.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static void each_power_of_two_starts_a_bucket_through_all_64_bits(void **state)
{
    (void)state;
    assert_int_equal(log2_bucket(0), 0);
    for (unsigned bucket = 0; bucket < LOG2_BUCKETS; bucket++) {
        uint64_t first = UINT64_C(1) << bucket;
        assert_int_equal(log2_bucket(first), bucket);
        assert_int_equal(log2_bucket(first + (first - 1)), bucket);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_power_of_two_starts_a_bucket_through_all_64_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
