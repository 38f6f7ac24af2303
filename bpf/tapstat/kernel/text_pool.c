/* Counts the uses of texts in a tree, which no choice of them by a target can make slow. */
#include "bpf/tapstat/kernel/text_pool.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct shared_text {
    size_t uses;
    char text[];
};

static struct shared_text *holder_of(const char *text)
{
    return (struct shared_text *)(text - offsetof(struct shared_text, text));
}

static int compare_texts(const void *left, const void *right)
{
    return strcmp(left, right);
}

const char *text_pool_hold(struct text_pool *pool, const char *text)
{
    const char **found = tfind(text, &pool->tree, compare_texts);
    if (found) {
        holder_of(*found)->uses++;
        return *found;
    }
    size_t size = strlen(text) + 1;
    struct shared_text *shared = malloc(sizeof *shared + size);
    if (!shared || !tsearch(memcpy(shared->text, text, size), &pool->tree, compare_texts)) {
        free(shared);
        return NULL;
    }
    shared->uses = 1;
    pool->bytes += size;
    return shared->text;
}

static void free_text(void *text)
{
    free(holder_of(text));
}

void text_pool_release(struct text_pool *pool, const char *text)
{
    if (!text || --holder_of(text)->uses > 0)
        return;
    tdelete(text, &pool->tree, compare_texts);
    pool->bytes -= strlen(text) + 1;
    free(holder_of(text));
}

void text_pool_clear(struct text_pool *pool)
{
    tdestroy(pool->tree, free_text);
    *pool = (struct text_pool){0};
}
