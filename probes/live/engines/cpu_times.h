/* Charges each thread's CPU time to the unit that the host has called into, for module__cpu. */
#ifndef PROBES_LIVE_ENGINES_CPU_TIMES_H
#define PROBES_LIVE_ENGINES_CPU_TIMES_H

#include <tapvm/code.h>

/*
 * From now on this thread runs `unit`, or with NULL the host's own code. Returns what it ran until
 * now. It reads a clock only while the probe has a tracer.
 */
tapvm_unit *cpu_times_switch(tapvm_unit *unit);

/* Fires for a unit that is being unloaded. */
void cpu_times_fire_last(tapvm_unit *unit);

/* Under the engines' lock: with each batch, and whenever the tracers have changed. */
void cpu_times_fire(void);
void cpu_times_sync(void);

#endif
