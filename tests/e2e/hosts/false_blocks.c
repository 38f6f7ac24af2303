/*
 * Loads a module, and for each byte of input says that blocks of it ran which it does not have: at
 * every offset of the file, of each function, and far too long. Then it echoes the byte.
 */
#include "probes/live/usdt/usdt_sites.h"

#include <tapvm/tapvm.h>
#include <tapvm/usdt.h>

#include <stdio.h>

#define FUNCTIONS 4
#define OFFSETS 500

int main(int argc, char **argv)
{
    tapvm_engine *engine;
    tapvm_module *module;
    if (argc != 2 || tapvm_engine_new(NULL, &engine) || tapvm_module_load(engine, argv[1], &module))
        return 1;
    struct tapvm_usdt_function function = {.name = "", .module = ""};
    struct tapvm_usdt_count detail = {.name = "", .module = ""};
    struct tapvm_usdt_block blocks[OFFSETS];
    for (unsigned offset = 0; offset < OFFSETS; offset++)
        blocks[offset] = (struct tapvm_usdt_block){offset, 1000, 1};
    for (int byte; (byte = getchar()) != EOF;) {
        for (uint64_t index = 0; index < FUNCTIONS; index++)
            usdt_fire_block__count(function.short_name, UINT64_C(1) << 32 | index, OFFSETS, blocks,
                                   &detail);
        usdt_fire_block__count(function.short_name, 1, 1, NULL, &detail);
        usdt_fire_block__count(function.short_name, 1, UINT64_MAX, blocks, &detail);
        if (putchar(byte) == EOF || fflush(stdout) != 0)
            return 1;
    }
    return 0;
}
