/* The main thread holds a lock that two others want, until its input ends. */
#include <stdio.h>

#include "spawn.h"

static struct {
    int balance;
    atomic_int lock;
} account = {.lock = 1};
static atomic_int done;
static struct thread threads[2];

__attribute__((noinline)) static void take(atomic_int *lock)
{
    while (atomic_exchange(lock, 1))
        wait_while(lock, 1);
}

static void give(atomic_int *lock)
{
    *lock = 0;
    wake_all(lock);
}

static void deposit(void)
{
    for (int i = 0; i < 100000; i++) {
        take(&account.lock);
        account.balance++;
        give(&account.lock);
    }
    done++;
    wake_all(&done);
}

int main(void)
{
    for (int i = 0; i < 2; i++) {
        threads[i].run = deposit;
        if (spawn(&threads[i]) < 0)
            return 3;
    }
    puts("ready");
    fflush(stdout);
    getchar();
    give(&account.lock);
    for (int count; (count = done) < 2;)
        wait_while(&done, count);
    printf("%d\n", account.balance);
    return fflush(stdout);
}
