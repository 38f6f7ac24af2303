/* Runs Pebble source with an instrument on the first `mul`, which kills its third run. */
#include "docs/examples/pebble/observe.c" /* NOLINT(bugprone-suspicious-include) */

#include <tapvm/probe.h>

const struct host_function host_functions[] = {{0}};

static void on_enter(void *runs, const tapvm_frame *frame)
{
    if (++*(int *)runs == 3)
        tapvm_frame_kill(frame, "enough");
}

static void on_return(void *runs, const tapvm_frame *frame, const tapvm_value *results,
                      size_t result_count)
{
    (void)runs;
    printf("%zu result %" PRId64 " at depth %u\n", result_count, results[0].i64,
           tapvm_frame_depth(frame));
}

int main(int argc, char **argv)
{
    static struct vm vm = {.path = "given.pb"};
    observe_start(&vm, &argc, argv);
    struct function *main_function = compile(&vm, argv[1]);
    if (!vm.observer)
        return 1;
    observe_program(&vm);
    uint32_t offset = 0;
    while (vm.functions[0].code[offset].opcode != OP_MUL)
        offset++;
    int runs = 0;
    tapvm_instrument_options options = {
        .size = sizeof options, .data = &runs, .on_enter = on_enter, .on_return = on_return};
    tapvm_probe *probe;
    check(tapvm_probe_at(vm.observer->functions[0].handle, offset, &probe));
    check(tapvm_instrument_attach(probe, &options, NULL));
    const char *trap = vm_run(&vm, main_function);
    puts(trap ? trap : "returned");
    observe_end(&vm, trap);
    return 0;
}
