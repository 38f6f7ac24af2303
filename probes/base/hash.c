/*
 * XXH3 under a whole random secret. A mere seed will not do: it is added to a public secret, and
 * keys are known that collide under many seeds. https://github.com/Cyan4973/xxHash/issues/1127
 */
#include "probes/base/hash.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/random.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define AT_RANDOM_BYTES 16

static unsigned char secret[XXH3_SECRET_DEFAULT_SIZE];

/* Early in a boot, or in a sandbox, there are only the random bytes that exec left. */
static void choose_secret(void)
{
    if (getrandom(secret, sizeof secret, GRND_NONBLOCK) != sizeof secret)
        XXH3_generateSecret(secret, sizeof secret, (void *)getauxval(AT_RANDOM), AT_RANDOM_BYTES);
}

uint64_t hash_bytes_wide(const void *bytes, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_secret);
    return XXH3_64bits_withSecret(bytes, size, secret, sizeof secret);
}

uint32_t hash_bytes(const void *bytes, size_t size)
{
    return (uint32_t)hash_bytes_wide(bytes, size);
}

uint32_t checksum_bytes(const void *bytes, size_t size)
{
    return (uint32_t)XXH3_64bits(bytes, size);
}

uint64_t checksum_bytes_wide(const void *bytes, size_t size)
{
    return XXH3_64bits(bytes, size);
}
