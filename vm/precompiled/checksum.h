/* CRC-32C. It finds accidents, such as any one changed byte, and is no defence against forgery. */
#ifndef VM_PRECOMPILED_CHECKSUM_H
#define VM_PRECOMPILED_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* `before` is the checksum of the bytes that precede these, or 0. */
uint32_t checksum_of(uint32_t before, const void *bytes, size_t size);

#endif
