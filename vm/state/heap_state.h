/*
 * A store's garbage-collected heap, as data. Only the store's thread uses it, but for its figures.
 * vm/heap/heap.c explains how it works.
 */
#ifndef VM_STATE_HEAP_STATE_H
#define VM_STATE_HEAP_STATE_H

#include <stdatomic.h>
#include <stdint.h>
#include <sys/queue.h>

#include "probes/base/array.h"

#define HEAP_BLOCK_BYTES 32768U
#define HEAP_GRANULE_BYTES 16U /* the smallest cell, and what one mark bit stands for */

/* Size classes: each multiple of 8 up to 128, and then those of heap_cell_bytes's table. */
#define HEAP_EXACT_CLASSES 15
#define HEAP_LARGE_CLASS 42 /* has no cells: each of its objects takes whole blocks */

static inline uint32_t heap_cell_bytes(unsigned size_class)
{
    static const uint16_t inexact[HEAP_LARGE_CLASS - HEAP_EXACT_CLASSES] = {
        144, 160,  176,  192,  208,  224,  240,  256,  320,  384,  448,  512,   640,  768,
        896, 1024, 1168, 1360, 1632, 2048, 2720, 3264, 4096, 5456, 8192, 10912, 16384};
    return size_class < HEAP_EXACT_CLASSES ? HEAP_GRANULE_BYTES + 8 * size_class
                                           : inexact[size_class - HEAP_EXACT_CLASSES];
}

static inline unsigned heap_class_for(uint64_t bytes)
{
    if (bytes <= heap_cell_bytes(HEAP_EXACT_CLASSES - 1))
        return bytes <= HEAP_GRANULE_BYTES ? 0 : (unsigned)(bytes - HEAP_GRANULE_BYTES + 7) / 8;
    return (unsigned)PARTITION_POINT(i, HEAP_LARGE_CLASS, heap_cell_bytes((unsigned)i) < bytes);
}

/* Free cells of one class, side by side. It is empty when the two are equal. */
struct heap_run {
    char *next, *end;
};

/* Memory outside the heap whose words may be references. */
struct heap_root {
    LIST_ENTRY(heap_root) link;
    const void *words;
    size_t bytes;
};

/* Written by the store's thread; any thread may read them. */
struct heap_figures {
    _Atomic uint64_t size_bytes;               /* what it has from the OS */
    _Atomic uint64_t allocated_bytes;          /* ever, counted as each run is used up */
    _Atomic uint64_t live_bytes, live_objects; /* after the last collection */
    _Atomic uint64_t limit_bytes;              /* when it last took a block */
};

struct heap {
    struct heap_run runs[HEAP_LARGE_CLASS + 1]; /* the last is always empty */
    void *exception;                            /* a root: the one that is being thrown */
    LIST_HEAD(, heap_root) roots;
    struct heap_space *space; /* NULL until the first allocation */
    struct heap_figures figures;
    _Atomic(const struct tapvm_instance *) owner; /* that first used it, and reports the figures */
    volatile uint64_t is_collecting;              /* samplers read it from the kernel */
};

#endif
