/*
 * Spare mappings of one kind, for a host that makes a store for each request: mapping and unmapping
 * take the lock of the whole address space, and interrupt other cores. Any thread may use a pool,
 * but not across a fork.
 */
#ifndef VM_STATE_MAPPING_POOL_H
#define VM_STATE_MAPPING_POOL_H

#include <pthread.h>
#include <stddef.h>

#define MOST_SPARE_MAPPINGS 64

struct mapping_pool {
    pthread_mutex_t lock; /* guards the rest; no other lock is taken under it */
    size_t bytes;         /* of each spare one */
    size_t count;
    void *spare[MOST_SPARE_MAPPINGS];
};

/* NULL without memory. */
struct mapping_pool *mapping_pool_new(void);
/* These accept a NULL pool, which keeps nothing. */
void mapping_pool_free(struct mapping_pool *pool);
/* The one that came back last, or NULL. */
void *mapping_pool_take(struct mapping_pool *pool, size_t bytes);
/* Keeps it as it is, or else unmaps it. */
void mapping_pool_give(struct mapping_pool *pool, void *mapping, size_t bytes);

#endif
