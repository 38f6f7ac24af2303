/* Memory for one Lua state, on one thread. */
#ifndef ALLOCATOR_H
#define ALLOCATOR_H

#include <stddef.h>

/* A lua_Alloc. */
void *allocate(void *unused, void *block, size_t old_size, size_t size);

#endif
