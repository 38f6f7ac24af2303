/* The kinds of value that options of both programs take. */
#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "probes/command/options.h"
#include "probes/report/filter.h"
#include "probes/report/output.h"

tapvm_error *option_switch(const char *text, void *member)
{
    (void)text;
    *(bool *)member = true;
    return NULL;
}

tapvm_error *option_text(const char *text, void *member)
{
    *(const char **)member = text;
    return NULL;
}

tapvm_error *option_filter(const char *text, void *member)
{
    return filter_add(text, member);
}

tapvm_error *option_path(const char *text, void *member)
{
    *(const char **)member = text;
    return *text ? NULL : usage_error("the value is empty");
}

tapvm_error *option_count(const char *text, void *member)
{
    return count_parse(text, member);
}

tapvm_error *option_up_to(uint32_t most, const char *text, uint32_t *member)
{
    uint64_t number;
    tapvm_error *error = count_parse(text, &number);
    if (error)
        return error;
    if (number == 0 || number > most)
        return usage_error("'%s' is not between 1 and %u", text, most);
    *member = (uint32_t)number;
    return NULL;
}

tapvm_error *option_positive(const char *text, void *member)
{
    return option_up_to(INT32_MAX, text, member);
}

tapvm_error *option_duration(const char *text, void *member)
{
    uint64_t *duration_ns = member;
    tapvm_error *error = duration_parse(text, duration_ns);
    /* The upper bound lets a duration be added to the clock. */
    if (!error && (*duration_ns == 0 || *duration_ns > INT64_MAX))
        return usage_error("'%s' must be above 0 and below 292 years", text);
    return error;
}

tapvm_error *option_format(const char *text, void *member)
{
    return format_parse(text, member);
}
