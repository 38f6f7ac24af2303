/* The service's work: generates orders, ranks them, sums them by region and renders JSON. */
#include "report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Keeps a stage a function of its own, so that it has its own row in a histogram. */
#define STAGE static __attribute__((noinline))

enum {
    MAX_ORDERS = 100000,
    MAX_TOP = 100,
    REGION_COUNT = 4,
};

static const char *const region_names[REGION_COUNT] = {"north", "east", "south", "west"};

struct query {
    uint32_t seed;
    uint32_t orders;
    uint32_t top;
};

struct order {
    uint32_t id;
    uint32_t region;
    uint32_t cents;
};

struct region {
    uint32_t orders;
    uint64_t cents;
    double mean;
    double squared_distances; /* from the mean */
};

static int parse_number(const char *text, uint32_t limit, uint32_t *number)
{
    char *end;
    unsigned long long value = strtoull(text, &end, 10);
    *number = (uint32_t)value;
    return *text >= '0' && *text <= '9' && !*end && value <= limit;
}

STAGE const char *parse_query(char *text, struct query *query)
{
    *query = (struct query){.seed = 1, .orders = 1000, .top = 5};
    for (char *name = strtok(text, "&"); name; name = strtok(NULL, "&")) {
        char *value = name + strcspn(name, "=");
        if (*value)
            *value++ = '\0';
        if (strcmp(name, "seed") == 0) {
            if (!parse_number(value, UINT32_MAX, &query->seed))
                return "seed must be a number from 0 to 4294967295";
        } else if (strcmp(name, "orders") == 0) {
            if (!parse_number(value, MAX_ORDERS, &query->orders))
                return "orders must be a number from 0 to 100000";
        } else if (strcmp(name, "top") == 0) {
            if (!parse_number(value, MAX_TOP, &query->top))
                return "top must be a number from 0 to 100";
        } else {
            return "the parameters are seed, orders and top";
        }
    }
    return NULL;
}

/* A linear congruential generator, with the constants of Knuth's MMIX. */
static uint32_t random_below(uint64_t *state, uint32_t limit)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 32) % limit;
}

STAGE void generate_orders(const struct query *query, struct order *orders)
{
    uint64_t state = query->seed;
    for (uint32_t i = 0; i < query->orders; i++) {
        uint32_t region = random_below(&state, REGION_COUNT);
        uint32_t quantity = 1 + random_below(&state, 20);
        uint32_t unit_cents = 100 + random_below(&state, 9900);
        orders[i] = (struct order){.id = i + 1, .region = region, .cents = quantity * unit_cents};
    }
}

STAGE void merge_runs(struct order *orders, size_t middle, size_t count, struct order *spare)
{
    memcpy(spare, orders, middle * sizeof *orders);
    size_t left = 0, right = middle;
    for (size_t next = 0; left < middle; next++) {
        if (right < count && orders[right].cents > spare[left].cents)
            orders[next] = orders[right++];
        else
            orders[next] = spare[left++];
    }
}

/* Largest first; equal orders stay in order of id. */
STAGE void sort_orders(struct order *orders, size_t count, struct order *spare)
{
    if (count < 2)
        return;
    size_t middle = count / 2;
    sort_orders(orders, middle, spare);
    sort_orders(orders + middle, count - middle, spare);
    merge_runs(orders, middle, count, spare);
}

/* Welford's method: the mean and the variance in one pass. */
STAGE void summarise_regions(const struct order *orders, size_t count, struct region *regions)
{
    for (size_t i = 0; i < count; i++) {
        struct region *region = &regions[orders[i].region];
        double distance = orders[i].cents - region->mean;
        region->orders++;
        region->cents += orders[i].cents;
        region->mean += distance / region->orders;
        region->squared_distances += distance * (orders[i].cents - region->mean);
    }
}

/* The CRC-32 of zlib. */
STAGE uint32_t checksum_ranking(const struct order *orders, size_t count)
{
    static uint32_t table[256];
    if (!table[1]) {
        for (uint32_t byte = 0; byte < 256; byte++) {
            table[byte] = byte;
            for (int bit = 0; bit < 8; bit++)
                table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0xedb88320 : 0);
        }
    }
    const uint8_t *bytes = (const uint8_t *)orders;
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < count * sizeof *orders; i++)
        crc = crc >> 8 ^ table[(crc ^ bytes[i]) & 0xff];
    return ~crc;
}

struct text {
    char *next, *end;
};

__attribute__((format(printf, 2, 3))) static void append(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text->next, (size_t)(text->end - text->next), format, arguments);
    va_end(arguments);
    text->next += strlen(text->next);
}

STAGE void render_json(const struct query *query, const struct order *orders,
                       const struct region *regions, uint32_t checksum, struct text *json)
{
    append(json, "{\"seed\":%" PRIu32 ",\"orders\":%" PRIu32 ",\"regions\":[", query->seed,
           query->orders);
    for (int i = 0; i < REGION_COUNT; i++) {
        const struct region *region = &regions[i];
        double variance = region->orders ? region->squared_distances / region->orders : 0;
        append(json, "%s{\"name\":\"%s\",\"orders\":%" PRIu32 ",\"cents\":%" PRIu64, i ? "," : "",
               region_names[i], region->orders, region->cents);
        append(json, ",\"deviation_cents\":%" PRIu32 "}", (uint32_t)__builtin_sqrt(variance));
    }
    append(json, "],\"top\":[");
    for (uint32_t i = 0; i < query->top && i < query->orders; i++)
        append(json, "%s{\"id\":%" PRIu32 ",\"region\":\"%s\",\"cents\":%" PRIu32 "}", i ? "," : "",
               orders[i].id, region_names[orders[i].region], orders[i].cents);
    append(json, "],\"checksum\":\"%08" PRIx32 "\"}\n", checksum);
}

const char *build_report(char *query_text, char json[REPORT_MAX_BYTES])
{
    static struct order orders[MAX_ORDERS], spare[MAX_ORDERS / 2];
    struct query query;
    const char *problem = parse_query(query_text, &query);
    if (problem)
        return problem;
    struct region regions[REGION_COUNT] = {0};
    generate_orders(&query, orders);
    sort_orders(orders, query.orders, spare);
    summarise_regions(orders, query.orders, regions);
    render_json(&query, orders, regions, checksum_ranking(orders, query.orders),
                &(struct text){json, json + REPORT_MAX_BYTES});
    return NULL;
}
