/* Turns the text of an --operand option into ranges that the eBPF program can test. */
#ifndef BPF_TAPSTAT_COMMANDS_TRACE_OPERAND_TEST_H
#define BPF_TAPSTAT_COMMANDS_TRACE_OPERAND_TEST_H

#include "bpf/programs/trace.h"

#include <tapvm/base.h>

/* "[POSITION=]VALUE" or "[POSITION=][LOW]..[HIGH]". See docs/tapstat-tracing.md. */
tapvm_error *operand_test_parse(const char *text, struct operand_test *test);

#endif
