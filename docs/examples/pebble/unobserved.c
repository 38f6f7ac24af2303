/* Pebble without the framework, in place of observe.c. `make bench` compares the two. */
#include "pebble.h"

void observe_start(struct vm *vm, int *argc, char **argv)
{
    (void)vm, (void)argc, (void)argv;
}

void observe_program(struct vm *vm)
{
    (void)vm;
}

void observe_end(struct vm *vm, const char *trap)
{
    (void)vm, (void)trap;
}

enum step observe_step(struct vm *vm, const int64_t *sp, bool has_changed)
{
    (void)vm, (void)sp, (void)has_changed;
    return STEP_DONE;
}

int64_t observe_host_call(struct vm *vm, const struct host_function *host, const int64_t *arguments)
{
    (void)vm;
    return host->call(arguments);
}

void observe_growth(struct vm *vm, uint64_t old_cells, uint64_t new_cells, bool is_granted)
{
    (void)vm, (void)old_cells, (void)new_cells, (void)is_granted;
}

void observe_hot_function(struct vm *vm, struct function *function)
{
    (void)vm;
    optimise(function);
}
