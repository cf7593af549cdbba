#ifndef ADAPTPOOL_SERVER_TRANSPORT_LIBRARY_LOGS_H_
#define ADAPTPOOL_SERVER_TRANSPORT_LIBRARY_LOGS_H_

namespace adaptpool::server {

// Sends gRPC's and Protobuf's own messages through Log, at the debug level.
void CaptureLibraryLogs();

// From now on their errors, such as a failed TLS handshake, are logged as warnings.
void ShowLibraryErrors();

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_TRANSPORT_LIBRARY_LOGS_H_
