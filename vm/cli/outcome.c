/* Shows how a command of tapvm ended, with any backtrace, and picks the exit status. */
#include "vm/cli/outcome.h"

#include "probes/base/quantity.h"
#include "probes/base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Shorter runs of equal frames are written out. */
#define FOLDED_RUN 4

static void show_frame(const tapvm_backtrace_frame *frame, uint32_t number)
{
    fprintf(stderr, "  #%-2" PRIu32 " %s (%s, function %" PRIu32 ", offset 0x%" PRIx32 ")", number,
            frame->function, frame->module, (uint32_t)frame->function_id, frame->offset);
    if (frame->source.file) {
        char *file = text_printable(frame->source.file, strlen(frame->source.file));
        fprintf(stderr, " at %s", file ? file : "out of memory");
        free(file);
        if (frame->source.line)
            fprintf(stderr, ":%" PRIu32, frame->source.line);
        if (frame->source.line && frame->source.column)
            fprintf(stderr, ":%" PRIu32, frame->source.column);
    }
    fputc('\n', stderr);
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
    uint32_t innermost = frame->depth, expected = innermost;
    for (size_t index = 0; (frame = tapvm_error_frame(error, index));) {
        if (frame->depth < expected)
            show_omission(expected - frame->depth, "left out");
        show_frame(frame, innermost - frame->depth);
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
    if (kind == TAPVM_ERROR_TRAP)
        return STATUS_TRAP;
    return kind == TAPVM_ERROR_USAGE ? STATUS_USAGE : EXIT_FAILURE;
}

int conclude(tapvm_error *error)
{
    int status = error ? explain(error) : 0;
    tapvm_error_free(error);
    return status;
}
