/* Parses --address, and finds a variable's range in a module. */
#include "bpf/tapstat/commands/watch/watch_subject.h"

#include "bpf/programs/watch.h"
#include "bpf/tapstat/commands/watch/breakpoints.h"
#include "bpf/tapstat/values/source_scope.h"
#include "probes/base/error.h"
#include "probes/base/text.h"

#include <ctype.h>
#include <inttypes.h>

#define DEFAULT_BYTES 4
#define SPACES " \t\r\n"

static tapvm_error *make_range(uint64_t address, uint64_t bytes, struct guest_range *range)
{
    if (address >= MEMORY64_MAX_BYTES || bytes > MEMORY64_MAX_BYTES - address)
        return usage_error("the largest memory ends at 64 GiB");
    if (bytes > (uint64_t)MAX_WATCHED_BYTES || breakpoints_needed(address, bytes) > MAX_BREAKPOINTS)
        return usage_error("0x%" PRIx64 "+%" PRIu64 " is more than the CPU's %d breakpoints can "
                           "cover, with up to %d aligned bytes each; watch a part of it",
                           address, bytes, MAX_BREAKPOINTS, MAX_BREAKPOINT_BYTES);
    *range =
        (struct guest_range){address, bytes, .bits = bytes <= sizeof(uint64_t) ? 8 * bytes : 0};
    return NULL;
}

static bool take_number(const char **text, uint64_t *number)
{
    const char *start = *text + strspn(*text, SPACES);
    if (!isdigit((unsigned char)*start))
        return false;
    char *end;
    *number = strtoull(start, &end, tolower((unsigned char)start[1]) == 'x' ? 16 : 10);
    *text = end + strspn(end, SPACES);
    return true;
}

static tapvm_error *parse_range(const char *text, struct guest_range *range)
{
    uint64_t address, bytes = DEFAULT_BYTES;
    const char *at = text;
    bool is_valid = take_number(&at, &address);
    if (*at == '+') {
        at++;
        is_valid &= take_number(&at, &bytes);
    }
    if (!is_valid || *at || !bytes)
        return usage_error("a range is an address and a number of bytes, such as 0xdc0+4");
    return make_range(address, bytes, range);
}

static tapvm_error *parse_variable(const char *text, struct expression **variable)
{
    tapvm_error *error = expression_parse(text, variable);
    if (!error && source_root(*variable)->kind != EXPRESSION_NAME)
        error = expression_error(
            text, source_root(*variable)->position,
            "expected a variable such as settings.quota, or a range such as 0xdc0+4");
    return error;
}

tapvm_error *option_subject(const char *text, void *member)
{
    subject_array *subjects = member;
    if (subjects->count == MAX_BREAKPOINTS)
        return usage_error("the CPU has only %d breakpoints", MAX_BREAKPOINTS);
    const char *start = text;
    size_t size = text_trim(&start, strlen(text));
    if (!ARRAY_PUSH(subjects, (struct subject){0}))
        return error_out_of_memory();
    struct subject *subject = &subjects->items[subjects->count - 1];
    subject->text = text_printable(start, size);
    if (!subject->text)
        return error_out_of_memory();
    return isdigit((unsigned char)*start) ? parse_range(text, &subject->range)
                                          : parse_variable(text, &subject->variable);
}

void subjects_free(subject_array *subjects)
{
    for (size_t i = 0; i < subjects->count; i++) {
        free(subjects->items[i].text);
        expression_free(subjects->items[i].variable);
        tapvm_error_free(subjects->items[i].absence);
    }
    free(subjects->items);
}

tapvm_error *subject_locate(const struct subject *subject, const struct wasm_module *module,
                            struct guest_range *range)
{
    *range = subject->range;
    if (!subject->variable)
        return NULL;
    if (!module)
        return usage_error("tapstat has no copy of the module");
    struct source_value value;
    uint64_t address;
    uint32_t bytes;
    tapvm_error *error = source_resolve(module, SOURCE_NO_FUNCTION, subject->variable, &value);
    if (!error)
        error = source_extent(&value, &address, &bytes);
    if (!error)
        error = make_range(address, bytes, range);
    if (error)
        return error;
    struct source_reading reading;
    error = source_read(&value, &reading);
    const struct source_number *number = &reading.number;
    if (error || !number->load_count || number->loads[0].bytes < bytes) {
        range->bits = 0;
    } else if (number->load_count == 1 &&
               (reading.form == SOURCE_INTEGER || reading.form == SOURCE_FLOAT)) {
        range->low_bit = number->low_bit;
        range->bits = number->bits;
        range->is_signed = number->is_signed;
        range->is_float = reading.form == SOURCE_FLOAT;
    }
    tapvm_error_free(error);
    return NULL;
}
