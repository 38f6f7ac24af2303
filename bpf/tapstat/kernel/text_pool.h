/* One copy of each text, for as long as anything uses it. */
#ifndef BPF_TAPSTAT_KERNEL_TEXT_POOL_H
#define BPF_TAPSTAT_KERNEL_TEXT_POOL_H

#include <stddef.h>

/* A zeroed one is empty. */
struct text_pool {
    void *tree;
    size_t bytes; /* of its texts */
};

/* Adds a use of the pool's copy. NULL without memory. */
const char *text_pool_hold(struct text_pool *pool, const char *text);
/* Takes what text_pool_hold gave, or NULL. */
void text_pool_release(struct text_pool *pool, const char *text);
/* Frees every text, used or not. */
void text_pool_clear(struct text_pool *pool);

#endif
