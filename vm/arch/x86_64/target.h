/*
 * The thread's floating-point mode. A host may flush tiny numbers to zero, round another way or
 * take signals for exceptions; loading a library built with -ffast-math is enough for the first.
 */
#ifndef VM_ARCH_X86_64_FLOAT_MODE_H
#define VM_ARCH_X86_64_FLOAT_MODE_H

#include <xmmintrin.h>

/* IEEE 754's default, which is WebAssembly's. */
#define STANDARD_FLOAT_MODE _MM_MASK_MASK

/* Returns the mode that it replaces. Setting one is slow, so that is avoided. */
static inline unsigned float_mode_swap(unsigned mode)
{
    unsigned state = _mm_getcsr();
    unsigned old = state & ~(unsigned)_MM_EXCEPT_MASK;
    if (old != mode)
        _mm_setcsr(mode | (state & _MM_EXCEPT_MASK));
    return old;
}

#endif
