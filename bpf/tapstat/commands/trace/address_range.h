/* Reads a range of a guest's addresses, as --address takes it. */
#ifndef BPF_TAPSTAT_COMMANDS_TRACE_ADDRESS_RANGE_H
#define BPF_TAPSTAT_COMMANDS_TRACE_ADDRESS_RANGE_H

#include "bpf/programs/trace.h"

#include <tapvm/base.h>

/* "ADDRESS", "ADDRESS+SIZE", "FIRST-LAST" or "[FIRST]..[LAST]", with both ends included. */
tapvm_error *address_range_parse(const char *text, struct address_range *range);

#endif
