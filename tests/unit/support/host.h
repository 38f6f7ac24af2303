/* A small embedder for cmocka tests, in each tier. What asserts is for the test's own thread. */
#ifndef TESTS_UNIT_SUPPORT_HOST_H
#define TESTS_UNIT_SUPPORT_HOST_H

#include "tests/unit/support/rig.h"

struct host {
    tapvm_tiering tiering;
    tapvm_engine *engine;
    tapvm_store *store;
};

/* Entries for a table of cmocka tests, whose state is a new `struct host`. */
#define HOST_TEST(test, label, open)                                                               \
    ((struct CMUnitTest){#test label, test, open, host_close, NULL})
#define IN_EACH_TIER(test)                                                                         \
    HOST_TEST(test, " [interpreted]", host_open_interpreted),                                      \
        HOST_TEST(test, " [compiled]", host_open_compiled)

int host_open_interpreted(void **state);
int host_open_compiled(void **state);
int host_close(void **state);

/* A second host, with an engine of its own in the same tier. */
struct host host_like(const struct host *host);
void host_free(struct host *host);

tapvm_instance *host_instantiate(const struct host *host, const char *wat);

/* These two never assert, so any thread may use them. The export is of type i32 -> i32. */
tapvm_callable *exported(tapvm_instance *instance, const char *name);
tapvm_error *call_i32(tapvm_instance *instance, const char *name, int32_t argument,
                      int32_t *result);

int32_t result_of(tapvm_instance *instance, const char *name, int32_t argument);
/* The call's error, which the caller frees. */
tapvm_error *failure_of(tapvm_instance *instance, const char *name, int32_t argument);

#endif
