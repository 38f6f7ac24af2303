#include "probes/base/lock_order.h"

__thread unsigned held_locks;
