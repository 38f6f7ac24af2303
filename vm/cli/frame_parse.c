/* Reads the backtraces of tapvm, of browsers and node, and of wasmtime. */
#include "vm/cli/frame_parse.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "probes/base/array.h"
#include "vm/cli/frame_line.h"

#define BLANKS " \t"

/* Each of these moves past what it reads, and passes on the NULL of one that failed before it. */
static const char *skip(const char *at, const char *text)
{
    return at && strncasecmp(at, text, strlen(text)) == 0 ? at + strlen(text) : NULL;
}

static const char *skip_blanks(const char *at)
{
    return at ? at + strspn(at, BLANKS) : NULL;
}

static const char *read_digits(const char *at, int base, uint64_t *number)
{
    if (!at || !(base == 16 ? isxdigit((uint8_t)*at) : isdigit((uint8_t)*at)))
        return NULL;
    char *end;
    *number = strtoull(at, &end, base);
    return end;
}

static const char *read_hex(const char *at, uint64_t *number)
{
    return read_digits(skip(at, "0x"), 16, number);
}

static bool parse_own(const char *line, struct parsed_frame *frame)
{
    const char *place = line;
    for (; (place = strstr(place, ", function ")); place++) {
        const char *at = read_digits(skip(place, ", function "), 10, &frame->function);
        frame->after_place = skip(read_hex(skip(at, ", offset "), &frame->offset), ")");
        if (frame->after_place)
            break;
    }
    for (const char *at = place; place && at > line && !frame->number_sign;) {
        at--;
        frame->after_number = read_digits(skip(at, "#"), 10, &frame->number);
        if (skip(frame->after_number, " "))
            frame->number_sign = at;
    }
    if (!frame->number_sign)
        return false;
    /* Both the function's name and the module's may have brackets of their own. */
    size_t open = 1;
    const char *at = place;
    while (open > 0 && at > frame->after_number) {
        at--;
        open = open + (*at == ')') - (*at == '(');
    }
    frame->module = at + 1;
    frame->module_size = (size_t)(place - frame->module);
    frame->is_inlined = skip(frame->module, INLINED_MARK) != NULL;
    frame->has_function = true;
    return open == 0;
}

/* https://webassembly.github.io/spec/web-api/#conventions */
static bool parse_web(const char *line, struct parsed_frame *frame)
{
    frame->has_function = true;
    for (const char *at = line; (at = strstr(at, "wasm-function[")); at++)
        if (read_hex(skip(read_digits(skip(at, "wasm-function["), 10, &frame->function), "]:"),
                     &frame->offset))
            return true;
    return false;
}

static bool parse_wasmtime(const char *line, struct parsed_frame *frame)
{
    for (const char *at = line; (at = strchr(at, ':')); at++) {
        const char *name = skip(read_hex(skip_blanks(at + 1), &frame->offset), " - ");
        if (!name || at == line || !isdigit((uint8_t)at[-1]))
            continue;
        const char *index = skip(strstr(name, "<wasm function "), "<wasm function ");
        frame->has_function = read_digits(index, 10, &frame->function) != NULL;
        return true;
    }
    return false;
}

static bool is_end(const char *at)
{
    return at && !*skip_blanks(at);
}

static bool parse_hex(const char *line, struct parsed_frame *frame)
{
    return is_end(read_hex(skip_blanks(line), &frame->offset));
}

/* A listing's offsets are hexadecimal with leading zeros, and must not pass for decimal ones. */
static bool parse_decimal(const char *line, struct parsed_frame *frame)
{
    const char *digits = skip_blanks(line);
    return *digits != '0' && is_end(read_digits(digits, 10, &frame->offset));
}

struct parsed_frame frame_parse(const char *line)
{
    static const struct {
        bool (*parse)(const char *line, struct parsed_frame *frame);
        enum frame_style style;
    } forms[] = {
        {parse_own, OWN_FRAME},  {parse_web, FOREIGN_FRAME},      {parse_wasmtime, FOREIGN_FRAME},
        {parse_hex, HEX_OFFSET}, {parse_decimal, DECIMAL_OFFSET},
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        struct parsed_frame frame = {.style = forms[i].style};
        if (forms[i].parse(line, &frame))
            return frame;
    }
    return (struct parsed_frame){.style = NOT_A_FRAME};
}
