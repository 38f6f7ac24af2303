/*
 * Appends each line of its input to spool/ledger, under a lock that other writers share. It can get
 * stuck, on purpose: see docs/tutorial.md.
 */
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#define LOCK_PATH "spool/ledger.lock"
#define RETRY_US 100000

/* Keeps a function out of its callers, as its size would in a real program. */
#define SEPARATE __attribute__((noinline))

SEPARATE static void take_lock(void)
{
    int lock;
    while ((lock = open(LOCK_PATH, O_WRONLY | O_CREAT | O_EXCL, 0600)) < 0)
        usleep(RETRY_US);
    close(lock);
}

SEPARATE static bool append_entry(const char *entry)
{
    take_lock();
    FILE *ledger = fopen("spool/ledger", "a");
    bool is_written = ledger && fputs(entry, ledger) >= 0;
    if (ledger && fclose(ledger) != 0)
        is_written = false;
    return unlink(LOCK_PATH) == 0 && is_written;
}

int main(void)
{
    for (char entry[256]; fgets(entry, sizeof entry, stdin);) {
        if (!append_entry(entry)) {
            perror("ledger");
            return 1;
        }
    }
    return 0;
}
