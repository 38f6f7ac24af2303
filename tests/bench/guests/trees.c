/* Many short calls, direct and indirect: a balanced tree with callbacks, on malloc. */
#include "rounds.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    RECORDS = 512,
    INSERTS = 120
};

typedef struct {
    char name[12];
    int32_t balance;
    uint32_t region;
} Record;

typedef struct Node {
    struct Node *children[2];
    const Record *record;
    int height;
} Node;

typedef int Compare(const Record *a, const Record *b);
typedef uint64_t Visit(uint64_t total, const Record *record);

static Record records[RECORDS];

void prepare(void)
{
    uint32_t random = 1;
    for (int i = 0; i < RECORDS; i++) {
        snprintf(records[i].name, sizeof records[i].name, "c%x", next_random(&random));
        records[i].balance = (int32_t)(next_random(&random) % 20000) - 5000;
        records[i].region = next_random(&random) % 8;
    }
}

static int by_name(const Record *a, const Record *b)
{
    return strcmp(a->name, b->name);
}

static int by_balance(const Record *a, const Record *b)
{
    return (a->balance > b->balance) - (a->balance < b->balance);
}

static int by_region(const Record *a, const Record *b)
{
    return a->region == b->region ? by_balance(a, b) : (int)a->region - (int)b->region;
}

static uint64_t hash_balances(uint64_t total, const Record *record)
{
    return mix(total, record->balance);
}

static uint64_t hash_debtors(uint64_t total, const Record *record)
{
    return record->balance < 0 ? mix(total, strlen(record->name)) : total + 1;
}

static int height_of(const Node *node)
{
    return node ? node->height : 0;
}

static Node *measured(Node *node)
{
    int left = height_of(node->children[0]), right = height_of(node->children[1]);
    node->height = 1 + (left > right ? left : right);
    return node;
}

static Node *lift(Node *node, int side)
{
    Node *child = node->children[side];
    if (!child)
        return node;
    node->children[side] = child->children[!side];
    child->children[!side] = measured(node);
    return measured(child);
}

static Node *rebalance(Node *node, int side)
{
    Node *child = node->children[side];
    if (!child || child->height - height_of(node->children[!side]) < 2)
        return measured(node);
    if (height_of(child->children[!side]) > height_of(child->children[side]))
        node->children[side] = lift(child, !side);
    return lift(node, side);
}

static Node *insert(Node *node, const Record *record, Compare *compare)
{
    if (!node) {
        node = allocate(1, sizeof *node);
        node->record = record;
        return measured(node);
    }
    int order = compare(record, node->record);
    if (order == 0)
        return node;
    node->children[order > 0] = insert(node->children[order > 0], record, compare);
    return rebalance(node, order > 0);
}

static uint64_t fold(const Node *node, Visit *visit, uint64_t total)
{
    if (!node)
        return total;
    total = visit(fold(node->children[0], visit, total), node->record);
    return fold(node->children[1], visit, total);
}

static void destroy(Node *node)
{
    if (!node)
        return;
    destroy(node->children[0]);
    destroy(node->children[1]);
    free(node);
}

uint64_t run_unit(uint32_t seed)
{
    static Compare *const orders[] = {by_name, by_balance, by_region};
    static Visit *const visits[] = {hash_balances, hash_debtors};
    uint64_t checksum = 0;
    for (int order = 0; order < 3; order++) {
        Node *root = NULL;
        for (int i = 0; i < INSERTS; i++)
            root = insert(root, &records[next_random(&seed) % RECORDS], orders[order]);
        for (int i = 0; i < 4; i++)
            checksum = fold(root, visits[next_random(&seed) % 2], checksum);
        checksum = mix(checksum, height_of(root));
        destroy(root);
    }
    return checksum;
}
