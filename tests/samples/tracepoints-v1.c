/*
 * The source of tracepoints-v1.wasm, which clang built with the first <tapvm/guest.h>, and
 * -O2 -nostdlib. That file is never made again: every later tapstat must show its event.
 */
#include <tapvm/guest.h>

__attribute__((export_name("order"))) void order(int id)
{
    TAPVM_TRACEPOINT(shop, order, id, 7U, 1.25, "ada", (void *)16);
}
