/* An inlined frame repeats the place of the frame that holds it, so each line stands alone. */
#include "vm/cli/frame_line.h"

#include <inttypes.h>

void print_frame_line(FILE *file, const tapvm_backtrace_frame *place,
                      const tapvm_source_frame *frame, bool is_inlined)
{
    fprintf(file, "%s (%s%s, function %" PRIu32 ", offset 0x%" PRIx32 ")", frame->function,
            is_inlined ? INLINED_MARK : "", place->module, (uint32_t)place->function_id,
            place->offset);
    tapvm_source source = frame->source;
    if (source.file)
        fprintf(file, " at %s", source.file);
    if (source.file && source.line)
        fprintf(file, ":%" PRIu32, source.line);
    if (source.file && source.line && source.column)
        fprintf(file, ":%" PRIu32, source.column);
}
