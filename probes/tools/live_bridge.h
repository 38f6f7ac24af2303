/* Joins the framework to live tracing. In a build with PROBES=0 there is nothing to join. */
#ifndef PROBES_TOOLS_LIVE_BRIDGE_H
#define PROBES_TOOLS_LIVE_BRIDGE_H

#include "probes/core/runtime_hooks.h"

/* Like tapvm_instrumenter_new. The hooks must outlive the instrumenter. */
tapvm_error *instrumenter_new_with_hooks(const tapvm_language *language,
                                         const struct runtime_hooks *hooks, void *engine,
                                         tapvm_instrumenter **instrumenter);

/* Before a unit loads and before an outermost call: a launched command is traced from its start. */
void instrumenter_catch_up(void);

/* Before instances are freed, with no lock held: tracers hear the sizes of a brief program too. */
void fire_last_sizes(void);

/* Before a new unit can run, with no lock held: lets tracers copy it and choose its functions. */
void instrumenter_after_load(bool has_unread_links);

/* While a unit's code is still whole, with no lock held: lets profilers name their samples. */
void instrumenter_before_unload(void);

/* With no lock held, before a new memory is used and before an old one is unmapped. */
void instrumenter_memories_changed(void);

/* On the guest's thread, while its frames still stand, with no lock held. */
void fire_guest_end(const struct guest_end *end);

/* Likewise, and only if the first says that the event has a tracer. */
bool exceptions_are_traced(bool is_catch);
void fire_exception(const struct exception_event *event);

/* For machine code that no compilation announces: adds it to the perf map, if that is on. */
void name_loaded_code(tapvm_function *function, const void *address, uint32_t bytes);

#endif
