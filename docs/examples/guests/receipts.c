/* Prints a receipt for each order number. It leaks on purpose: see docs/tutorial.md. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define RECEIPT_SIZE 4096

/* Keeps a function out of its callers, as its size would in a real program. */
#define SEPARATE __attribute__((noinline))

SEPARATE static char *render_receipt(unsigned long order)
{
    char *receipt = malloc(RECEIPT_SIZE);
    if (receipt)
        snprintf(receipt, RECEIPT_SIZE, "Thank you for order %lu.", order);
    return receipt;
}

static bool is_test_order(unsigned long order)
{
    return order % 10 == 0;
}

SEPARATE static bool handle_order(unsigned long order)
{
    char *receipt = render_receipt(order);
    if (!receipt)
        return false;
    if (is_test_order(order))
        return true; /* NOLINT(clang-analyzer-unix.Malloc): the tutorial finds this leak */
    puts(receipt);
    free(receipt);
    return true;
}

int main(void)
{
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        if (!handle_order(strtoul(line, NULL, 10))) {
            perror("receipts");
            return 1;
        }
    }
    return 0;
}
