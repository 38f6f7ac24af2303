/* Lists of frames, and their form on the control channel. */
#ifndef PROBES_BASE_PLACES_H
#define PROBES_BASE_PLACES_H

#include "probes/base/array.h"

#include <jansson.h>
#include <tapvm/runtime.h>

/* Innermost first. */
typedef ARRAY(tapvm_place) place_list;

/* Each as [id, offset, tier]. NULL without memory. */
json_t *places_item(const tapvm_place *places, size_t count);

#endif
