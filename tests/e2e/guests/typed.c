/* For each byte of input, calls functions that print their own arguments as JSON. */
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

typedef enum {
    REFUND = -2,
    SALE = 7
} kind_t;
struct customer {
    char name[8];
    struct customer *next;
};
struct order {
    uint64_t id;
    struct customer *customer;
    int level : 3;
    unsigned flags : 10;
    union {
        float price;
        uint32_t raw;
    };
    short grid[2][3];
};
struct point {
    int x, y;
};
struct wrapped {
    double amount;
};

struct {
    int pad, quota;
    const char *region;
} settings = {0, 100, "eu"};
static unsigned long long served;

KEEP void scalars(const char *tenant, signed char delta, unsigned short port, bool is_new,
                  uint32_t big, int64_t total, float ratio, kind_t kind)
{
    printf("{\"tenant\": \"%s\", \"delta\": %d, \"port\": %u, \"is_new\": %d, \"big\": %u, "
           "\"total\": %lld, \"ratio\": %g, \"kind\": %d}\n",
           tenant, delta, port, is_new, big, total, ratio, kind);
}

KEEP void members(const struct order *order, int *counts)
{
    static int visits;
    printf("{\"order->id\": %llu, \"order->customer->name\": \"%s\", \"order->level\": %d, "
           "\"order.flags\": %u, \"order->price\": %g, \"order->grid[1][2]\": %d, \"*counts\": %d, "
           "\"counts[2]\": %d, \"order->customer->next->name\": null, \"settings.quota\": %d, "
           "\"settings.region\": \"%s\", \"served\": %llu, \"visits\": %d, \"arg0->level\": %d}\n",
           order->id, order->customer->name, order->level, order->flags, order->price,
           order->grid[1][2], *counts, counts[2], settings.quota, settings.region, served++,
           visits++, order->level);
}

KEEP struct point copies(struct point from, struct wrapped fee, __int128 wide, int last, ...)
{
    printf("{\"from.y\": %d, \"fee\": %g, \"fee.amount\": %g, \"wide.low\": %llu, "
           "\"wide.high\": %lld, \"last\": %d, \"ret.y\": %d}\n",
           from.y, fee.amount, fee.amount, (uint64_t)wide, (int64_t)(wide >> 64), last, last + 1);
    return (struct point){from.x, last + 1};
}

/* An optimiser drops the first parameter. */
KEEP static void changed(int unused, const int *pointer, int kept)
{
    printf("{\"kept\": %d, \"*pointer\": %d}\n", kept, *pointer);
}

int main(void)
{
    for (char n; puts("ready"), fflush(stdout), read(0, &n, 1) == 1; settings.quota += n) {
        struct customer customer = {{'a', n}};
        struct order order = {(1ULL << 40) + n, &customer, -(n & 3), 900 + n, {n / 4.0f}};
        int counts[] = {n, 0, -n};
        order.grid[1][2] = -3 * n;
        scalars(customer.name, -n, 65000 + n, n & 1, 4000000000U + n, -5000000000LL * n, n / 2.0f,
                n & 1 ? REFUND : SALE);
        members(&order, counts);
        copies((struct point){n, -n}, (struct wrapped){n / 8.0}, -((__int128)n << 64) + 9, n, 1, 2);
        changed(2 * n + 5, &counts[2], 2 * n);
    }
}
