/* A library that dlopen has loaded, as it lies in memory. */
#ifndef VM_LLVM_LIBRARY_SHARED_OBJECT_H
#define VM_LLVM_LIBRARY_SHARED_OBJECT_H

#include <link.h>
#include <stdbool.h>

struct address_range {
    uintptr_t start, end;
};

static inline bool address_range_has(struct address_range range, uintptr_t address)
{
    return address >= range.start && address < range.end;
}

struct shared_object {
    const struct link_map *map;
    struct address_range code;
    struct address_range read_only; /* since it was relocated */
};

struct shared_object shared_object_of(void *handle);

/* A large library's constructors leave much of its code resident. What is used comes back. */
void shared_object_drop_code_pages(const struct shared_object *object);

/* From now on, the library's calls of the imported function go to the replacement. */
void shared_object_redirect(const struct shared_object *object, const char *import,
                            void *replacement);

#endif
