/* Scattered loads and stores: shortest paths in a large graph, with a heap and a hash table. */
#include "rounds.h"

#include <string.h>

enum {
    NODES = 1 << 17,
    MAX_DEGREE = 8,
    SETTLED = 300,
    SLOTS = 8192
};

typedef struct {
    uint32_t node, distance;
} Step;

static uint32_t *first_edge;
static Step *edges;

static Step heap[SETTLED * MAX_DEGREE + 1];
static uint32_t heap_size;

/* The best distance to each node seen. Nodes count from 1, so 0 marks a free slot. */
static Step best[SLOTS];

void prepare(void)
{
    first_edge = allocate(NODES + 2, sizeof *first_edge);
    edges = allocate((size_t)NODES * MAX_DEGREE, sizeof *edges);
    uint32_t random = 5, count = 0;
    for (uint32_t node = 1; node <= NODES; node++) {
        for (uint32_t left = 2 + next_random(&random) % (MAX_DEGREE - 1); left > 0; left--) {
            uint32_t draw = next_random(&random);
            uint32_t hop = draw % 4 ? draw / 4 % 32 : draw / 4;
            edges[count++] = (Step){1 + (node + hop) % NODES, 1 + next_random(&random) % 100};
        }
        first_edge[node + 1] = count;
    }
}

static void push(Step step)
{
    uint32_t hole = heap_size++;
    for (; hole > 0 && heap[(hole - 1) / 2].distance > step.distance; hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = step;
}

static Step pop(void)
{
    Step least = heap[0], last = heap[--heap_size];
    uint32_t hole = 0;
    for (uint32_t child = 1; child < heap_size; child = 2 * hole + 1) {
        if (child + 1 < heap_size && heap[child + 1].distance < heap[child].distance)
            child++;
        if (last.distance <= heap[child].distance)
            break;
        heap[hole] = heap[child];
        hole = child;
    }
    heap[hole] = last;
    return least;
}

static Step *best_for(uint32_t node)
{
    uint32_t slot = (node * 2654435761u >> 16) % SLOTS;
    while (best[slot].node && best[slot].node != node)
        slot = (slot + 1) % SLOTS;
    if (!best[slot].node)
        best[slot] = (Step){node, UINT32_MAX};
    return &best[slot];
}

static void offer(uint32_t node, uint32_t distance)
{
    Step *known = best_for(node);
    if (distance < known->distance) {
        known->distance = distance;
        push(*known);
    }
}

uint64_t run_unit(uint32_t seed)
{
    memset(best, 0, sizeof best);
    heap_size = 0;
    offer(1 + next_random(&seed) % NODES, 0);
    uint64_t checksum = 0;
    for (int settled = 0; settled < SETTLED && heap_size > 0;) {
        Step step = pop();
        if (step.distance > best_for(step.node)->distance)
            continue;
        settled++;
        checksum = mix(checksum, step.node + step.distance);
        for (uint32_t i = first_edge[step.node]; i < first_edge[step.node + 1]; i++)
            offer(edges[i].node, step.distance + edges[i].distance);
    }
    return checksum;
}
