/* The probes that report how things stand, with each batch. Callers hold the engines' lock. */
#ifndef PROBES_LIVE_ENGINES_STATES_H
#define PROBES_LIVE_ENGINES_STATES_H

#include "probes/live/usdt/usdt_sites.h"

#define SIZE_PROBES (USDT_BIT(module__state) | USDT_BIT(gc__state))
#define STATE_PROBES (USDT_BIT(thread__state) | SIZE_PROBES)

/* Fires those that are attached. */
void states_fire(void);

#endif
