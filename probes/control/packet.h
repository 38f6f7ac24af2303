/*
 * Messages on SOCK_SEQPACKET sockets: one JSON object a packet, each with its "version". Nothing
 * here blocks or raises SIGPIPE, and the peer is never trusted.
 */
#ifndef PROBES_CONTROL_PACKET_H
#define PROBES_CONTROL_PACKET_H

#include <jansson.h>
#include <sys/types.h>
#include <tapvm/base.h>

/* Adds the version to `message`. Fails over `limit` bytes, or if the peer is not reading. */
tapvm_error *control_send(int socket, json_t *message, size_t limit);

/*
 * Sets *message, which the caller releases; it stays NULL if nothing is waiting. The error's kind
 * is TAPVM_ERROR_SYSTEM when the socket has ended, and another when one message was refused.
 */
tapvm_error *control_receive(int socket, size_t limit, json_t **message);

/* The parsing half of control_receive. */
tapvm_error *control_decode(const void *bytes, size_t size, json_t **message);

/* Makes a socket pair and sends one end through `door`. Returns the other, or -1 with errno. */
int control_knock(int door);

/*
 * The socket that the next knock brought, or -1 with errno: EAGAIN when nobody has knocked, EPIPE
 * when nobody can any more, EMFILE when the socket was dropped for want of a free descriptor, and
 * EPROTO when something else arrived and was dropped.
 */
int control_answer(int door);

/* 0 unless the descriptor is a Unix SOCK_SEQPACKET socket. */
uint64_t control_socket_inode(int descriptor);

/* Who made the socket pair, in the caller's PID namespace; 0 when unknown. */
pid_t control_socket_maker(int socket);

/* Waits until the socket can be read or has ended. False once now_ns() has passed the deadline. */
bool control_wait(int socket, uint64_t deadline_ns);

#endif
