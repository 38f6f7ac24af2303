/*
 * The process's perf map, /tmp/perf-PID.map: a line for each piece of machine code, from which perf
 * and bpftrace name its addresses. Callers hold the engines' lock.
 */
#ifndef PROBES_LIVE_ENGINES_PERF_MAP_FILE_H
#define PROBES_LIVE_ENGINES_PERF_MAP_FILE_H

#include <tapvm/code.h>

/*
 * Lists the code of every engine, and from now on adds what is compiled. Does nothing while the map
 * is on and whole; writes it anew if it has been removed, or a line could not be written.
 */
tapvm_error *perf_map_enable(void);

/* Does nothing while the map is off. Needs no lock. */
void perf_map_add(tapvm_function *function, const void *address, uint32_t bytes);

/* As this process sees it. Empty until the map is first turned on. */
const char *perf_map_path(void);

/* For a new engine. */
tapvm_error *perf_map_adopt(tapvm_instrumenter *instrumenter);
/* When it goes. */
void perf_map_release(tapvm_instrumenter *instrumenter);

/* The file is the parent's. */
void perf_map_after_fork_in_child(void);

#endif
