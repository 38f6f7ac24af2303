/* The commands of older suites that WebAssembly 3.0 contradicts. */
#ifndef TESTS_CONFORMANCE_SPEC_STALE_H
#define TESTS_CONFORMANCE_SPEC_STALE_H

#include <stdbool.h>

bool spec_is_stale(const char *path, long long line);

#endif
