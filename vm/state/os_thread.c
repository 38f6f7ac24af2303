/* The calling thread's id and native stack. */
#include "vm/state/os_thread.h"

#include <pthread.h>
#include <sys/param.h>
#include <unistd.h>

#define RESERVED_STACK_BYTES ((size_t)256 << 10)
/* `ulimit -s unlimited` must not let a runaway recursion eat the machine's memory. */
#define MOST_STACK_BYTES ((size_t)256 << 20)

static __thread uint32_t thread_id;
static __thread uintptr_t stack_limit;

static void forget_id(void)
{
    thread_id = 0;
}

static void forget_id_after_fork(void)
{
    pthread_atfork(NULL, NULL, forget_id);
}

uint32_t os_thread_id(void)
{
    if (!thread_id) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, forget_id_after_fork);
        thread_id = (uint32_t)gettid();
    }
    return thread_id;
}

uintptr_t os_thread_stack_limit(void)
{
    if (stack_limit)
        return stack_limit;
    /* Without /proc the main thread's stack is unknown, and a little of it has to do. */
    size_t size = 4 * RESERVED_STACK_BYTES;
    void *lowest = (char *)__builtin_frame_address(0) - size;
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &lowest, &size);
        pthread_attr_destroy(&attributes);
    }
    size_t usable = size - MIN(RESERVED_STACK_BYTES, size / 2);
    stack_limit = (uintptr_t)lowest + size - MIN(usable, MOST_STACK_BYTES);
    return stack_limit;
}
