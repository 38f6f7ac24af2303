/* For a guest that is built with no libc: see bare.c. */
#ifndef BENCH_BARE_STRING_H
#define BENCH_BARE_STRING_H

#include <stddef.h>

#define memcpy __builtin_memcpy
#define memset __builtin_memset
int memcmp(const void *first, const void *second, size_t size);

#endif
