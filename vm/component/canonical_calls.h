/* The core functions that a component's steps make. */
#ifndef VM_COMPONENT_CANONICAL_CALLS_H
#define VM_COMPONENT_CANONICAL_CALLS_H

#include "vm/component/instance_state.h"

/* Serves them all. Its `data` is the step's struct made_item. */
tapvm_host_function canonical_function;

#endif
