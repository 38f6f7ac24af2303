/* Reads the arguments of --invoke. */
#ifndef VM_CLI_VALUES_VALUE_PARSE_H
#define VM_CLI_VALUES_VALUE_PARSE_H

#include <tapvm/base.h>

/* Integers are signed or unsigned, decimal or 0x. The only reference is "null". */
tapvm_error *value_parse(const char *text, tapvm_type type, tapvm_value *value);

#endif
