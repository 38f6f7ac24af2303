/* What a reference points to. */
#ifndef VM_STATE_HEAP_STATE_H
#define VM_STATE_HEAP_STATE_H

#include "vm/state/frame.h"

struct exception {
    struct exception *older; /* in its store */
    const tapvm_signature *signature;
    const void *tag;
    union slot values[];
};

struct heap {
    void *exception; /* the one in flight */
    struct exception *newest;
};

#endif
