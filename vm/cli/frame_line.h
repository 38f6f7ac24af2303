/* One line of a backtrace, as `tapvm run` prints it and `tapvm symbolize` reads and prints it. */
#ifndef VM_CLI_FRAME_LINE_H
#define VM_CLI_FRAME_LINE_H

#include <stdio.h>
#include <tapvm/base.h>

#define INLINED_MARK "inlined in "

/* All between the number and the newline, as in "f (app.wasm, function 4, offset 0x132) at
 * f.c:2:14". */
void print_frame_line(FILE *file, const tapvm_backtrace_frame *place,
                      const tapvm_source_frame *frame, bool is_inlined);

#endif
