/*
 * What both ends of the control channel agree on: how a tracer finds a VM, and the limits.
 * docs/control-channel.md describes the requests.
 *
 *   ELF note --distance--> anchor --descriptor--> door --a tracer's own socket--> session
 */
#ifndef PROBES_CONTROL_PROTOCOL_H
#define PROBES_CONTROL_PROTOCOL_H

#include <stdint.h>

/* Raised only by a change that an older peer would misread. New requests and keys keep it. */
#define CONTROL_VERSION 1

#define CONTROL_MAX_REQUEST_BYTES 32768
#define CONTROL_MAX_REPLY_BYTES 131072
#define CONTROL_MAX_SESSIONS 128
#define CONTROL_MAX_SELECTIONS 64
#define CONTROL_MAX_FILTER_COMMAS 256
#define CONTROL_CHOICES_PER_REQUEST 16384
#define CONTROL_LINGER_SECONDS 2

/*
 * The note is loaded with the program, so it outlasts strip. It holds one int64_t: the distance
 * from that number's own address to the anchor.
 */
#define CONTROL_NOTE_NAME "tapvm"
#define CONTROL_NOTE_TYPE 1

struct control_anchor {
    uint32_t version;
    int32_t descriptor; /* the tracers' end of the door; -1 until the process has an engine */
    uint64_t inode;     /* of that socket, in case the host has reused its number */
};

#endif
