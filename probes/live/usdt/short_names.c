/* Makes the short names. Those with a suffix differ by it, and no other name looks like them. */
#include "probes/live/usdt/short_names.h"

#include "probes/base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST (TAPVM_USDT_NAME_SIZE - 1)
#define CUT_MARK "..."

static bool ends_like_an_index(const char *name)
{
    const char *mark = strrchr(name, '#');
    return mark && mark[1] && mark[1 + strspn(mark + 1, "0123456789")] == '\0';
}

static void add_index(struct tapvm_usdt_function *function, size_t index)
{
    char suffix[24];
    size_t room = LONGEST - (size_t)snprintf(suffix, sizeof suffix, "#%zu", index);
    size_t kept = function->name_length;
    bool cut = kept > room;
    if (cut)
        kept = text_fitting_size(function->name, room - strlen(CUT_MARK));
    char *end = mempcpy(function->short_name, function->name, kept);
    stpcpy(stpcpy(end, cut ? CUT_MARK : ""), suffix);
}

void short_name_assign(struct tapvm_usdt_function *function, size_t index, bool is_taken)
{
    if (is_taken || function->name_length > LONGEST || ends_like_an_index(function->name))
        add_index(function, index);
    else
        memcpy(function->short_name, function->name, function->name_length);
}

static int compare_names(const void *left, const void *right, void *data)
{
    const struct tapvm_usdt_function *functions = data;
    return strcmp(functions[*(const size_t *)left].name, functions[*(const size_t *)right].name);
}

bool short_names_assign(struct tapvm_usdt_function *functions, size_t count)
{
    size_t *order = calloc(count + 1, sizeof *order);
    if (!order)
        return false;
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare_names, functions);

    bool like_previous = false;
    for (size_t i = 0; i < count; i++) {
        struct tapvm_usdt_function *function = &functions[order[i]];
        bool like_next = i + 1 < count && compare_names(&order[i], &order[i + 1], functions) == 0;
        short_name_assign(function, order[i], like_previous || like_next);
        like_previous = like_next;
    }
    free(order);
    return true;
}
