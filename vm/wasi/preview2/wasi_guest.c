/* What WASI 0.2 keeps for one instance of a component. */
#include "vm/wasi/preview2/wasi_guest.h"

#include "vm/wasi/preview2/pollable.h"

#include <sys/param.h>

void wasi_guest_end(struct wasi_guest *guest)
{
    for (size_t i = 0; i < guest->background.count; i++)
        pollable_release(guest->background.items[i]);
    free((void *)guest->background.items);
    free(guest->buffer.items);
    free(guest->resolved.items);
    free((void *)guest->listeners.items);
}

void *wasi_guest_buffer(struct wasi_guest *guest, uint64_t *size)
{
    *size = MIN(*size, MOST_READ_BYTES);
    return ARRAY_RESERVE(&guest->buffer, MAX(*size, 1)) ? guest->buffer.items : NULL;
}
