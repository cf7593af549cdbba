#ifndef ADAPTPOOL_SERVER_TRANSPORT_GRPC_VERSIONS_H_
#define ADAPTPOOL_SERVER_TRANSPORT_GRPC_VERSIONS_H_

// All that differs between Debian 12's gRPC 1.51 and a current one.

#include <grpc/grpc.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>

#include <memory>
#include <thread>

namespace adaptpool::server {

// Whether gRPC refuses a message from its length prefix. 1.51 receives all of a message before it
// looks at the limit.
#ifdef GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS
inline constexpr bool kGrpcEnforcesLimits = true;
#else
inline constexpr bool kGrpcEnforcesLimits = false;
#endif

// Must come before any other use of gRPC, and before any thread starts.
void ChooseGrpcFeatures();

// Gives connections a flow-control window of a few MiB at most. gRPC's own grows under load, and
// its read buffers with it: 64 clients took the process to 858 MiB, and not about 210.
void FixWindowAndSetKeepalive(int keepalive_ms, grpc::ServerBuilder& builder);

// For as long as the result lives, a call that follows an idle spell is taken up at once.
[[nodiscard]] std::jthread KeepGrpcAwake();

// Takes ownership of credentials from gRPC's C API.
std::shared_ptr<grpc::ServerCredentials> WrapCredentials(grpc_server_credentials* credentials);

// Sends gRPC's and Protobuf's own messages through Log, at the debug level.
void CaptureLibraryLogs();

// From now on their errors, such as a failed TLS handshake, are logged as warnings.
void ShowLibraryErrors();

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_TRANSPORT_GRPC_VERSIONS_H_
