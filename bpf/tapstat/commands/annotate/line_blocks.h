/* Which basic blocks have code of which source lines, and from that the lines' executions. */
#ifndef BPF_TAPSTAT_COMMANDS_ANNOTATE_LINE_BLOCKS_H
#define BPF_TAPSTAT_COMMANDS_ANNOTATE_LINE_BLOCKS_H

#include "bpf/tapstat/commands/annotate/annotation.h"

/*
 * Takes an annotation whose `steps` have their counts, in the order of the code. Gives each step
 * its line, sets `calls`, and adds a line with its executions for each inlined copy of a source
 * line.
 */
tapvm_error *line_blocks_count(struct annotation *annotation);

#endif
