/* Counts each visitor's hits, from one name a line. It is slow on purpose: see docs/tutorial.md. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BUCKETS 16381
#define NAME_SIZE 64

/* Keeps a function out of its callers, as its size would in a real program. */
#define SEPARATE __attribute__((noinline))

struct visitor {
    struct visitor *next;
    unsigned long hits;
    char name[NAME_SIZE];
};

static struct visitor *buckets[BUCKETS];

SEPARATE static uint32_t bucket_of(const char name[NAME_SIZE])
{
    uint64_t key;
    memcpy(&key, name, sizeof key);
    return (uint32_t)(key % BUCKETS);
}

SEPARATE static struct visitor *find_visitor(const char name[NAME_SIZE])
{
    struct visitor **link = &buckets[bucket_of(name)];
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    if (!*link && (*link = calloc(1, sizeof **link)))
        memcpy((*link)->name, name, NAME_SIZE);
    return *link;
}

int main(void)
{
    unsigned long visitors = 0;
    for (char name[NAME_SIZE] = ""; scanf("%63s", name) == 1; memset(name, 0, sizeof name)) {
        struct visitor *visitor = find_visitor(name);
        if (!visitor) {
            perror("visitors");
            return 1;
        }
        visitors += visitor->hits++ == 0;
    }
    printf("%lu visitors\n", visitors);
    return 0;
}
