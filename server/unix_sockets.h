#ifndef ADAPTPOOL_SERVER_UNIX_SOCKETS_H_
#define ADAPTPOOL_SERVER_UNIX_SOCKETS_H_

namespace adaptpool::server {

// Shuts down each accepted Unix socket that stays full for a quarter of a second.
//
// gRPC cannot cancel a write that the kernel does not take: the reply, the call and the connection
// all stay. TCP ends such a connection by its own timeout, but a Unix socket has none, and gRPC
// does not say which socket a call is on.
void CloseBlockedUnixSockets();

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_UNIX_SOCKETS_H_
