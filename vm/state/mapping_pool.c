/* A bounded stack of spare mappings. */
#include "vm/state/mapping_pool.h"

#include <stdlib.h>
#include <sys/mman.h>

struct mapping_pool *mapping_pool_new(void)
{
    struct mapping_pool *pool = malloc(sizeof *pool);
    if (pool)
        *pool = (struct mapping_pool){.lock = PTHREAD_MUTEX_INITIALIZER};
    return pool;
}

void mapping_pool_free(struct mapping_pool *pool)
{
    if (!pool)
        return;
    while (pool->count)
        munmap(pool->spare[--pool->count], pool->bytes);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void *mapping_pool_take(struct mapping_pool *pool, size_t bytes)
{
    if (!pool)
        return NULL;
    pthread_mutex_lock(&pool->lock);
    void *mapping = pool->count && pool->bytes == bytes ? pool->spare[--pool->count] : NULL;
    pthread_mutex_unlock(&pool->lock);
    return mapping;
}

void mapping_pool_give(struct mapping_pool *pool, void *mapping, size_t bytes)
{
    if (pool) {
        pthread_mutex_lock(&pool->lock);
        if (!pool->count || (pool->bytes == bytes && pool->count < MOST_SPARE_MAPPINGS)) {
            pool->bytes = bytes;
            pool->spare[pool->count++] = mapping;
            mapping = NULL;
        }
        pthread_mutex_unlock(&pool->lock);
    }
    if (mapping)
        munmap(mapping, bytes);
}
