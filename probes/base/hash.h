/* The hash behind every table whose keys a guest or a target may choose. */
#ifndef PROBES_BASE_HASH_H
#define PROBES_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

/* Differs from one process to the next, so neither it nor an order by it may be shown or stored. */
uint32_t hash_bytes(const void *bytes, size_t size);
/* For a hash that stands in for its bytes. */
uint64_t hash_bytes_wide(const void *bytes, size_t size);
/* The same in every process, so it may be shown, and is no hash for a table. */
uint32_t checksum_bytes(const void *bytes, size_t size);
uint64_t checksum_bytes_wide(const void *bytes, size_t size);

#endif
