/* Parses ranges of addresses. */
#include "bpf/tapstat/commands/trace/address_range.h"

#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "probes/base/text.h"
#include "vm/module/wasm_module.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Decimal, even after a 0, or hexadecimal. */
static bool read_number(const char *text, size_t size, __u64 *number)
{
    size = text_trim(&text, size);
    if (size == 0 || !isdigit((unsigned char)*text))
        return false;
    char *end;
    errno = 0;
    *number = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    return errno == 0 && end == text + size;
}

static bool read_size(const char *text, __u64 *bytes)
{
    if (read_number(text, strlen(text), bytes))
        return true;
    uint64_t with_unit = 0;
    tapvm_error *error = size_parse(text, &with_unit);
    *bytes = with_unit;
    tapvm_error_free(error);
    return !error;
}

/* A blank one leaves *bound as it is. */
static bool read_bound(const char *text, size_t size, __u64 *bound)
{
    size = text_trim(&text, size);
    return size == 0 || read_number(text, size, bound);
}

static bool read_range(const char *text, struct address_range *range)
{
    size_t first_size = strcspn(text, "+-.");
    const char *sign = text + first_size;
    *range = (struct address_range){0, UINT64_MAX};
    if (strncmp(sign, "..", 2) == 0)
        return read_bound(text, first_size, &range->first) &&
               read_bound(sign + 2, strlen(sign + 2), &range->last);
    if (*sign == '.' || !read_number(text, first_size, &range->first))
        return false;
    if (*sign == '-')
        return read_number(sign + 1, strlen(sign + 1), &range->last);
    __u64 bytes = 1;
    return (!*sign || read_size(sign + 1, &bytes)) && bytes > 0 &&
           !__builtin_add_overflow(range->first, bytes - 1, &range->last);
}

tapvm_error *address_range_parse(const char *text, struct address_range *range)
{
    if (!read_range(text, range) || range->first > range->last)
        return usage_error("'%s' is not an address or a rising range, such as 3520, 0xdc0+4 or "
                           "0x20000-0x2ffff",
                           text);
    if (range->first >= MEMORY64_MAX_BYTES)
        return usage_error("'%s' is past the 64 GiB of the largest memory; give the address "
                           "that the guest uses, not the host's",
                           text);
    return NULL;
}
