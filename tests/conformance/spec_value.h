/* Values as wast2json writes them: {"type": "f32", "value": "BITS IN DECIMAL"}. */
#ifndef TESTS_CONFORMANCE_SPEC_VALUE_H
#define TESTS_CONFORMANCE_SPEC_VALUE_H

#include <tapvm/tapvm.h>

#include <jansson.h>

/* The string under that key, or "". */
const char *text_at(const json_t *object, const char *key);

/* A reference takes the type of its `parameter`. */
tapvm_error *spec_value_parse(tapvm_store *store, const json_t *written, tapvm_type parameter,
                              tapvm_value *value);

/* An error unless the value is the expected one, or one of those that it stands for. */
tapvm_error *spec_value_check(tapvm_store *store, const json_t *expected, const tapvm_value *value);

#endif
