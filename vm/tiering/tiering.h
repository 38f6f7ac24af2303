/*
 * Decides what to compile, and when. Both tiers report heat each time that a budget of calls and
 * loops' turns runs out. A unit is some microseconds in the interpreter, and 10 to 30 in baseline
 * code. Unless a comment says otherwise, these are for a guest's thread, without the engine's lock.
 */
#ifndef VM_TIERING_TIERING_H
#define VM_TIERING_TIERING_H

#include "vm/code/compiled.h"

void tiering_add_heat_of_call(tapvm_store *store, struct function *function);
void tiering_add_heat_of_loop(tapvm_store *store, struct function *function);
/*
 * In baseline code that a frame entered at a loop, and has now polled in `age` times. Optimising
 * waits until that frame has ended, or has shown that the better code will need an OSR entry.
 */
void tiering_add_heat_after_entry(tapvm_store *store, struct function *function, uint32_t age);

/* The code that a new call should run, or NULL. Some kinds of tiering wait for it to be made. */
const struct compiled *tiering_code_for_call(tapvm_store *store, struct function *function);

/*
 * The code that a frame at this loop can move to from `running`, which is NULL in the interpreter.
 * NULL if there is none; when that keeps happening, code with an OSR entry here is asked for.
 */
const struct compiled *tiering_code_for_loop(tapvm_store *store, struct function *function,
                                             uint32_t offset, const struct compiled *running);

/* From a compiler thread, with the engine's lock: what the code is to find out for level 2. */
void tiering_choose_measurements(struct recipe *recipe);
/* From a compiler thread: queues the twin of optimised code, if it has one to assemble. */
void tiering_plan_ahead(struct function *function);

/*
 * From any thread: whether the plain code in service has counting versions. Hurries the missing.
 * Code made since a tracer began to ask is left out, or a program that is warming up would never be
 * ready.
 */
bool tiering_counting_is_ready(tapvm_engine *engine);

#endif
