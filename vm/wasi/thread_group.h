/*
 * The threads of one guest: the host's own, which runs the first store, and those that the guest
 * has spawned, each with a store of its own. Any of them may call these functions.
 */
#ifndef VM_WASI_THREAD_GROUP_H
#define VM_WASI_THREAD_GROUP_H

#include <tapvm/tapvm.h>

struct thread_group;

/* NULL without memory. When `first` is freed, the group's threads are ended. */
struct thread_group *thread_group_new(tapvm_store *first, uint32_t max_threads);
/* Accepts NULL. */
void thread_group_free(struct thread_group *group);

struct thread_task {
    tapvm_store *store;
    tapvm_module *module;
    int32_t argument;
    /* On the new thread. An error ends all threads. */
    tapvm_error *(*run)(const struct thread_task *task, int32_t id);
    void *data;
};

/*
 * Takes the task's store and its reference to the module, even if it fails. It fails with
 * TAPVM_ERROR_LIMIT at `max_threads`, and with TAPVM_ERROR_KILLED while the group is ending.
 */
tapvm_error *thread_group_spawn(struct thread_group *group, struct thread_task task, int32_t *id);

/* See tapvm_wasi_join_threads. */
tapvm_error *thread_group_join(struct thread_group *group, tapvm_error *outcome);

#endif
