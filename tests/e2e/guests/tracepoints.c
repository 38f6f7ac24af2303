/* Both C and C++. Each byte of its input is one order, and '!' makes it trap. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <tapvm/guest.h>
#include <unistd.h>

enum stage {
    PAID = 3
};

static struct cart {
    unsigned items : 4;
    char note[16];
} cart = {5, "\x1b[2J\"\xff"};

__attribute__((noinline)) static void pay(int id)
{
    char *missing = NULL;
    bool is_late = true;
    enum stage stage = PAID;
    uint64_t big = UINT64_MAX - 1;
    float rate = 0.5f;
    short change = (short)-id;
    void *place = (void *)16;
    TAPVM_TRACEPOINT(shop, kinds, missing, is_late, stage, big, rate, change, place, cart.note);
    close(99);
}

__attribute__((noinline)) static void order(int id)
{
    const char *customer = id % 2 ? "ada" : "grace";
    double price = id * 1.25;
    TAPVM_TRACEPOINT(shop, order, id, customer, price);
    pay(id);
    TAPVM_TRACEPOINT(cart, count, cart.items);
    TAPVM_TRACEPOINT(cart, empty);
    __builtin_wasm_memory_grow(0, 1);
}

int main(void)
{
    char command;
    for (int id = 1; write(1, "ready\n", 6) == 6 && read(0, &command, 1) == 1; id++) {
        if (command == '!')
            __builtin_trap();
        order(id);
    }
}
