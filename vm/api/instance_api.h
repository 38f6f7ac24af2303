/* The end of an instance, which its store decides. */
#ifndef VM_API_INSTANCE_API_H
#define VM_API_INSTANCE_API_H

#include <tapvm/tapvm.h>

void instance_free(tapvm_instance *instance);

#endif
