/* The host's handles. */
#ifndef VM_API_REFERENCE_API_H
#define VM_API_REFERENCE_API_H

#include <tapvm/reference.h>

/* Those that the host has left, when their store goes. */
void handles_free(tapvm_store *store);

#endif
