/* Sums counts by key. Strings are interned, so a long name is stored once for all its rows. */
#include "probes/report/histogram_rows.h"

#include "probes/support/array.h"
#include "probes/support/text.h"

#include <stdlib.h>
#include <string.h>

/* An open-addressing hash set that owns its entries. */
struct set {
    struct slot {
        uint64_t hash;
        void *entry;
    } * slots;
    size_t count;
    size_t capacity; /* zero or a power of two */
};

typedef bool equality(const void *entry, const void *wanted);

struct histogram {
    struct groups groups;
    struct set strings;
    struct set rows;
    ARRAY(struct histogram_row) sorted; /* always has room for every row and `(other)` */
    bool is_sorted;
    uint64_t total;
    uint64_t other;
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

/* The entry's slot, or else the empty one where it belongs. */
static struct slot *set_find(const struct set *set, uint64_t hash, equality *equal,
                             const void *wanted)
{
    for (size_t i = hash;; i++) {
        struct slot *slot = &set->slots[i & (set->capacity - 1)];
        if (!slot->entry || (equal && slot->hash == hash && equal(slot->entry, wanted)))
            return slot;
    }
}

static bool set_make_room(struct set *set)
{
    if (2 * set->count < set->capacity)
        return true;
    struct set grown = {.count = set->count, .capacity = set->capacity ? 2 * set->capacity : 64};
    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < set->capacity; i++)
        if (set->slots[i].entry)
            *set_find(&grown, set->slots[i].hash, NULL, NULL) = set->slots[i];
    free(set->slots);
    *set = grown;
    return true;
}

static void set_free(struct set *set)
{
    for (size_t i = 0; i < set->capacity; i++)
        free(set->slots[i].entry);
    free(set->slots);
}

static bool strings_equal(const void *a, const void *b)
{
    return strcmp(a, b) == 0;
}

static struct slot *find_string(struct set *strings, const char *text, uint64_t *hash)
{
    *hash = 0;
    for (const char *next = text; *next; next++)
        *hash = mix(*hash, (uint8_t)*next);
    return set_find(strings, *hash, strings_equal, text);
}

/* The table's one printable copy of `text`; NULL without memory. */
static const char *intern(struct set *strings, const char *text)
{
    text = text ? text : "unknown";
    if (!set_make_room(strings))
        return NULL;
    uint64_t hash;
    struct slot *slot = find_string(strings, text, &hash);
    if (slot->entry)
        return slot->entry;
    char *printable = text_printable(text, strlen(text));
    if (!printable)
        return NULL;
    slot = find_string(strings, printable, &hash);
    if (slot->entry) {
        free(printable);
    } else {
        *slot = (struct slot){hash, printable};
        strings->count++;
    }
    return slot->entry;
}

static bool keep_member(struct set *strings, enum group group, const struct histogram_key *given,
                        struct histogram_key *kept)
{
    switch (group) {
    case GROUP_FUNCTION:
        kept->function_id = given->function_id;
        return (kept->function = intern(strings, given->function));
    case GROUP_TIER:
        kept->tier = given->tier;
        return true;
    case GROUP_THREAD:
        kept->thread = given->thread;
        return true;
    case GROUP_PROCESS:
        kept->pid = given->pid;
        return true;
    case GROUP_SOURCE:
        return (kept->source = intern(strings, given->source));
    case GROUP_MODULE:
        return (kept->module = intern(strings, given->module));
    case GROUP_LANGUAGE:
        return (kept->language = intern(strings, given->language));
    default:
        return (kept->opcode = intern(strings, given->opcode));
    }
}

static uint64_t hash_key(const struct histogram_key *key)
{
    const uint64_t words[] = {key->function_id,
                              (uintptr_t)key->function,
                              key->tier,
                              key->thread,
                              key->pid,
                              (uintptr_t)key->source,
                              (uintptr_t)key->module,
                              (uintptr_t)key->language,
                              (uintptr_t)key->opcode};
    uint64_t hash = 0;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        hash = mix(hash, words[i]);
    return hash;
}

static bool row_has_key(const void *row, const void *key)
{
    const struct histogram_key *a = &((const struct histogram_row *)row)->key, *b = key;
    return a->function_id == b->function_id && a->function == b->function && a->tier == b->tier &&
           a->thread == b->thread && a->pid == b->pid && a->source == b->source &&
           a->module == b->module && a->language == b->language && a->opcode == b->opcode;
}

/* NULL without memory. */
static struct histogram_row *row_for(struct histogram *histogram, const struct histogram_key *given)
{
    struct histogram_key key = {0};
    for (size_t level = 0; level <= histogram->groups.count; level++)
        if (!keep_member(&histogram->strings, group_at(&histogram->groups, level), given, &key))
            return NULL;
    if (!set_make_room(&histogram->rows) ||
        !ARRAY_RESERVE(&histogram->sorted, histogram->rows.count + 2))
        return NULL;
    uint64_t hash = hash_key(&key);
    struct slot *slot = set_find(&histogram->rows, hash, row_has_key, &key);
    if (slot->entry)
        return slot->entry;
    struct histogram_row *row = malloc(sizeof *row);
    if (!row)
        return NULL;
    *row = (struct histogram_row){.key = key};
    *slot = (struct slot){hash, row};
    histogram->rows.count++;
    return row;
}

struct histogram *histogram_new(const struct groups *groups)
{
    struct histogram *histogram = calloc(1, sizeof *histogram);
    if (!histogram || !ARRAY_RESERVE(&histogram->sorted, 1)) {
        free(histogram);
        return NULL;
    }
    histogram->groups = *groups;
    return histogram;
}

struct histogram *histogram_copy(const struct histogram *histogram)
{
    struct histogram *copy = histogram_new(&histogram->groups);
    if (!copy)
        return NULL;
    for (size_t i = 0; i < histogram->rows.capacity; i++) {
        const struct histogram_row *row = histogram->rows.slots[i].entry;
        if (row)
            histogram_add(copy, &row->key, row->count);
    }
    histogram_add_other(copy, histogram->other);
    return copy;
}

void histogram_free(struct histogram *histogram)
{
    if (!histogram)
        return;
    set_free(&histogram->strings);
    set_free(&histogram->rows);
    free(histogram->sorted.items);
    free(histogram);
}

static void add_to(struct histogram *histogram, uint64_t *sum, uint64_t count)
{
    *sum += count;
    histogram->total += count;
    histogram->is_sorted = false;
}

void histogram_add(struct histogram *histogram, const struct histogram_key *key, uint64_t count)
{
    struct histogram_row *row = count ? row_for(histogram, key) : NULL;
    add_to(histogram, row ? &row->count : &histogram->other, count);
}

void histogram_add_other(struct histogram *histogram, uint64_t count)
{
    add_to(histogram, &histogram->other, count);
}

uint64_t histogram_total(const struct histogram *histogram)
{
    return histogram->total;
}

const struct groups *histogram_groups(const struct histogram *histogram)
{
    return &histogram->groups;
}

struct cell cell_of(const struct histogram_row *row, enum group group)
{
    const struct histogram_key *key = &row->key;
    switch (group) {
    case GROUP_FUNCTION:
        return (struct cell){key->function, key->function_id};
    case GROUP_TIER:
        return (struct cell){.text = row->is_other ? OTHER_NAME : tier_name(key->tier)};
    case GROUP_THREAD:
        return (struct cell){.number = key->thread};
    case GROUP_PROCESS:
        return (struct cell){.number = key->pid};
    case GROUP_SOURCE:
        return (struct cell){.text = key->source};
    case GROUP_MODULE:
        return (struct cell){.text = key->module};
    case GROUP_LANGUAGE:
        return (struct cell){.text = key->language};
    default:
        return (struct cell){.text = key->opcode};
    }
}

/* Numbers go first, since reading the names of many functions misses the cache. */
int cells_compare(struct cell a, struct cell b)
{
    if (a.number != b.number)
        return a.number > b.number ? 1 : -1;
    return a.text != b.text && a.text && b.text ? strcmp(a.text, b.text) : 0;
}

static int compare_largest_first(const void *left, const void *right, void *data)
{
    const struct histogram_row *a = left, *b = right;
    const struct groups *groups = data;
    int order = (a->count < b->count) - (a->count > b->count);
    for (size_t level = 0; !order && level <= groups->count; level++) {
        enum group group = group_at(groups, level);
        order = cells_compare(cell_of(a, group), cell_of(b, group));
    }
    return order;
}

static void sort_rows(struct histogram *histogram)
{
    struct histogram_row *rows = histogram->sorted.items;
    size_t count = 0;
    for (size_t i = 0; i < histogram->rows.capacity; i++)
        if (histogram->rows.slots[i].entry)
            rows[count++] = *(const struct histogram_row *)histogram->rows.slots[i].entry;
    qsort_r(rows, count, sizeof *rows, compare_largest_first, &histogram->groups);
    if (histogram->other)
        rows[count++] = (struct histogram_row){
            .key = {.function = OTHER_NAME,
                    .source = OTHER_NAME,
                    .module = OTHER_NAME,
                    .language = OTHER_NAME,
                    .opcode = OTHER_NAME},
            .is_other = true,
            .count = histogram->other,
        };
    histogram->sorted.count = count;
    histogram->is_sorted = true;
}

const struct histogram_row *histogram_rows(struct histogram *histogram, size_t *count)
{
    if (!histogram->is_sorted)
        sort_rows(histogram);
    *count = histogram->sorted.count;
    return histogram->sorted.items;
}
