/* The probes that report how things stand, with each batch. Callers hold the engines' lock. */
#ifndef PROBES_LIVE_ENGINES_STATES_H
#define PROBES_LIVE_ENGINES_STATES_H

#include "probes/live/usdt/usdt_sites.h"

#define STATE_PROBES (USDT_BIT(thread__state) | USDT_BIT(module__state))

/* Fires those that are attached. */
void states_fire(void);

#endif
