/* Turns a condition into the tables by which the kernel tests a value of any kind. */
#ifndef BPF_TAPSTAT_VALUES_VALUE_TEST_H
#define BPF_TAPSTAT_VALUES_VALUE_TEST_H

#include "bpf/programs/captures.h"
#include "bpf/tapstat/values/expression.h"

/* Fails if the constant does not suit the comparison or the expression. */
tapvm_error *value_test_make(const struct condition *condition, struct value_test *test);

/* Fills a zeroed test from the text of a filter. */
tapvm_error *text_test_make(const char *filter, struct text_test *test);

#endif
