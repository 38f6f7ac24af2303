/* "a, b, c and 7 more", for an error that says which names exist. */
#ifndef VM_SYMBOLS_VARIABLES_NAME_LIST_H
#define VM_SYMBOLS_VARIABLES_NAME_LIST_H

#include <stddef.h>

#define NAME_LIST_BYTES 400

/* A zeroed one is empty. */
struct name_list {
    char text[NAME_LIST_BYTES + sizeof(" and 18446744073709551615 more")];
    size_t size, left_out;
};

void name_list_add(struct name_list *list, const char *scope, const char *name);
const char *name_list_text(struct name_list *list);

#endif
