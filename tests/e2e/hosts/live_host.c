/*
 * A host that does what hosts do to a library: it forks, closes descriptors that are not its own,
 * and exits without freeing anything. Each byte of input is a command, answered by "ready".
 */
#include <tapvm/tapvm.h>

#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE_BYTES ((size_t)4096)

static void check(tapvm_error *error)
{
    if (!error)
        return;
    fprintf(stderr, "%s\n", tapvm_error_message(error));
    exit(1);
}

/*
 * Unmaps the pages of constants, as if they had never been touched. Each becomes a mapping of its
 * own, or a fault on one would bring in its neighbours.
 */
static int drop_constants(struct dl_phdr_info *image, size_t size, void *data)
{
    (void)size;
    (void)data;
    for (int i = 0; i < image->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &image->dlpi_phdr[i];
        uintptr_t start = image->dlpi_addr + segment->p_vaddr;
        if (segment->p_type != PT_LOAD || segment->p_flags != PF_R || start % PAGE_BYTES != 0)
            continue;
        char *pages = (char *)start; // NOLINT(performance-no-int-to-ptr)
        for (size_t at = 0; at < segment->p_memsz; at += 2 * PAGE_BYTES)
            madvise(pages + at, PAGE_BYTES, MADV_RANDOM);
        madvise(pages, segment->p_memsz, MADV_DONTNEED);
    }
    return 0;
}

static tapvm_error *pause_guest(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                                tapvm_value *results)
{
    (void)caller;
    (void)arguments;
    (void)results;
    if (*(const int *)data == 'd')
        dl_iterate_phdr(drop_constants, NULL);
    return NULL;
}

/* The child goes on reading commands, and the parent waits for it. */
static void fork_and_wait(void)
{
    pid_t child = fork();
    int status = 0;
    if (child == 0)
        printf("child %d\n", getpid());
    else if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
        exit(1);
}

int main(int argc, char **argv)
{
    tapvm_engine *engine;
    tapvm_module *module;
    tapvm_store *store;
    tapvm_instance *instance;
    int command = 0;
    check(tapvm_engine_new(NULL, &engine));
    check(tapvm_module_load(engine, argv[argc - 1], &module));
    check(tapvm_store_new(engine, NULL, &store));
    check(tapvm_store_define_function(store, "host", "pause", "->", pause_guest, &command));
    check(tapvm_instantiate(store, module, &instance));
    tapvm_callable *work = tapvm_instance_function(instance, "work", strlen("work"));

    setbuf(stdin, NULL);
    setbuf(stdout, NULL);
    while (command != EOF && command != 'q') {
        if (command == 'x' || command == 'd' || command == 'f')
            check(tapvm_call(work, NULL, 0, NULL, 0));
        if (command == 'f')
            fork_and_wait();
        if (command == 'c')
            closefrom(STDERR_FILENO + 1);
        printf("ready\n");
        command = getchar();
    }
    exit(0);
}
