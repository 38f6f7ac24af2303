/* Runs a Pebble program. It also has the host functions that programs may call. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "pebble.h"

#define SHOWN_FRAMES 20

/* The number on the next line of the input, or 0 at its end. */
static int64_t host_read(const int64_t *arguments)
{
    (void)arguments;
    char line[64];
    return fgets(line, sizeof line, stdin) ? strtoll(line, NULL, 10) : 0;
}

static int64_t host_print(const int64_t *arguments)
{
    printf("%" PRId64 "\n", arguments[0]);
    return fflush(stdout);
}

static int64_t host_sleep(const int64_t *arguments)
{
    int64_t ms = arguments[0];
    return nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL);
}

const struct host_function host_functions[] = {
    {"read", 0, host_read}, {"print", 1, host_print}, {"sleep", 1, host_sleep}, {0}};

static void print_trap(const struct vm *vm, const char *trap)
{
    fprintf(stderr, "pebble: %s\n", trap);
    const struct frame *frame = vm->top;
    for (int i = 0; frame && i < SHOWN_FRAMES; i++, frame = frame->caller)
        fprintf(stderr, "  in %s at %s:%u\n", frame->function->name, vm->path, frame->ip->line);
}

int main(int argc, char **argv)
{
    static struct vm vm;
    observe_start(&vm, &argc, argv);
    if (argc != 2 || argv[1][0] == '-') {
        fputs("usage: pebble [--trace] [--histogram[=GROUPS]] [...] FILE\n", stderr);
        return 2;
    }
    vm.path = argv[1];
    FILE *file = fopen(vm.path, "r");
    char *source = NULL;
    size_t capacity = 0;
    ssize_t size = file ? getdelim(&source, &capacity, '\0', file) : -1;
    if (!file || ferror(file)) {
        perror(vm.path);
        return 2;
    }
    fclose(file);
    vm.source_bytes = size > 0 ? (size_t)size : 0;
    struct function *main_function = compile(&vm, size > 0 ? source : "");
    free(source);

    observe_program(&vm);
    const char *trap = vm_run(&vm, main_function);
    if (trap)
        print_trap(&vm, trap);
    observe_end(&vm, trap);
    return trap != NULL;
}
