/* The floats that truncate to each integer type. Both bounds are outside the range. */
#ifndef VM_RUNTIME_FLOAT_RANGE_H
#define VM_RUNTIME_FLOAT_RANGE_H

struct float_range {
    double below, above;
};

#define RANGE_I32_S ((struct float_range){-0x1p31 - 1, 0x1p31})
#define RANGE_I32_U ((struct float_range){-1, 0x1p32})
/* No double lies between -2^63 and the lower bound. */
#define RANGE_I64_S ((struct float_range){-0x1.0000000000001p63, 0x1p63})
#define RANGE_I64_U ((struct float_range){-1, 0x1p64})

#endif
