/* Tells listeners about probing. Call these with no lock held. */
#ifndef PROBES_CORE_LISTENER_H
#define PROBES_CORE_LISTENER_H

#include <tapvm/probe.h>

/* Returns what the end takes as `newest`, so that it goes to those who heard the start. */
uint64_t listeners_hear_start(tapvm_unit *unit);
void listeners_hear_end(tapvm_unit *unit, uint64_t newest);

void listeners_hear_probe(tapvm_probe *probe);
void listeners_hear_tag(tapvm_probe *probe, const tapvm_tag *tag, void *value);

#endif
