/* Shows how a command of tapvm ended, with any backtrace, and picks the exit status. */
#include "vm/cli/outcome.h"

#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "vm/cli/frame_line.h"
#include "vm/symbols/symbols.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Shorter runs of equal frames are written out. */
#define FOLDED_RUN 4

/* Each inlined call takes a line and a number of its own. Returns how many there were. */
static uint32_t show_frame(const tapvm_error *error, size_t index, uint32_t number)
{
    uint32_t count = 0;
    for (const tapvm_source_frame *frame = tapvm_error_source_frame(error, index, 0);; count++) {
        const tapvm_source_frame *caller = tapvm_error_source_frame(error, index, count + 1);
        fprintf(stderr, "  #%-2" PRIu32 " ", number + count);
        print_frame_line(stderr, tapvm_error_frame(error, index), frame, caller != NULL);
        fputc('\n', stderr);
        if (!caller)
            return count;
        frame = caller;
    }
}

static void show_omission(uint32_t count, const char *reason)
{
    char text[QUANTITY_TEXT_SIZE];
    fprintf(stderr, "      ... %s frame%s %s\n", count_text(count, text), count == 1 ? "" : "s",
            reason);
}

/* How many frames from `index` on are one call site, each called by the next. */
static uint32_t recursion_at(const tapvm_error *error, size_t index)
{
    const tapvm_backtrace_frame *first = tapvm_error_frame(error, index), *next;
    uint32_t count = 1;
    while ((next = tapvm_error_frame(error, index + count)) &&
           next->function_id == first->function_id && next->offset == first->offset &&
           next->depth + count == first->depth)
        count++;
    return count;
}

void show_backtrace(const tapvm_error *error)
{
    const tapvm_backtrace_frame *frame = tapvm_error_frame(error, 0);
    if (!frame)
        return;
    uint32_t innermost = frame->depth, expected = innermost, inlined = 0;
    for (size_t index = 0; (frame = tapvm_error_frame(error, index));) {
        if (frame->depth < expected)
            show_omission(expected - frame->depth, "left out");
        inlined += show_frame(error, index, innermost - frame->depth + inlined);
        uint32_t covered = recursion_at(error, index);
        if (covered >= FOLDED_RUN)
            show_omission(covered - 1, "like it");
        else
            covered = 1;
        index += covered;
        expected = frame->depth - covered;
    }
    if (expected > 0)
        show_omission(expected, "left out");
}

static tapvm_error *with_warning(tapvm_error *all, const struct wasm_module *module,
                                 const char *text)
{
    return all ? error_suffix(all, "%s", text)
               : tapvm_error_new(TAPVM_ERROR_MALFORMED, "%s: %s", wasm_module_name(module), text);
}

tapvm_error *source_warnings(const struct wasm_module *module)
{
    tapvm_error *all = NULL;
    for (size_t i = 0; i < WASM_MAX_LINKS; i++)
        if (module->links.warnings[i])
            all = with_warning(all, module, tapvm_error_message(module->links.warnings[i]));
    for (const char *text; (text = wasm_next_source_warning(module));)
        all = with_warning(all, module, text);
    return all;
}

/* A status has eight bits, and a failure must not wrap round to success. */
static int guest_status(int status)
{
    return status != 0 && (status & 0xff) == 0 ? EXIT_FAILURE : status & 0xff;
}

static int explain(const tapvm_error *error)
{
    tapvm_error_kind kind = tapvm_error_kind_of(error);
    if (kind == TAPVM_ERROR_EXIT)
        return guest_status(tapvm_error_exit_status(error));
    message("%s%s", kind == TAPVM_ERROR_TRAP ? "trap: " : "", tapvm_error_message(error));
    show_backtrace(error);
    if (error_is_crash(error))
        return STATUS_TRAP;
    return kind == TAPVM_ERROR_USAGE ? STATUS_USAGE : EXIT_FAILURE;
}

int conclude(tapvm_error *error)
{
    int status = error ? explain(error) : 0;
    tapvm_error_free(error);
    return status;
}
