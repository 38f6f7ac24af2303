/* Keeps the names that fit, and counts the rest. */
#include "vm/symbols/variables/name_list.h"

#include <stdio.h>

#define MAX_MISSES 8 /* after which it no longer hopes for a shorter name */

void name_list_add(struct name_list *list, const char *scope, const char *name)
{
    if (list->left_out > MAX_MISSES) {
        list->left_out++;
        return;
    }
    size_t room = NAME_LIST_BYTES - list->size;
    size_t size = snprintf(list->text + list->size, room, "%s%s%s%s", list->size ? ", " : "",
                           scope ?: "", scope ? "::" : "", name);
    if (size < room)
        list->size += size;
    else
        list->left_out++;
}

const char *name_list_text(struct name_list *list)
{
    list->text[list->size] = '\0';
    if (list->left_out)
        snprintf(list->text + list->size, sizeof(list->text) - list->size, " and %zu more",
                 list->left_out);
    return *list->text ? list->text : "none";
}
